package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// LiveTables is some of the coordinator's live tables and all that is bound to them.
// It is read before they are locked, so that little is left to do under the lock.
type LiveTables struct {
	// Live holds each table with its present definition.
	Live       ddl.Family
	Dependents []catalog.Dependents

	version string
	oids    []uint32
}

// ReadLiveTables reads the tables that have the members' names. It keeps no lock.
func ReadLiveTables(ctx context.Context, conn *cluster.Conn, members ddl.Family) (*LiveTables, error) {
	s := &LiveTables{Live: slices.Clone(members), Dependents: make([]catalog.Dependents, len(members)), oids: make([]uint32, len(members))}
	err := conn.Run(ctx, "SAVEPOINT survey")
	for i := 0; i < len(members) && err == nil; i++ {
		s.oids[i], _, err = catalog.Find(ctx, conn.Q, members[i].Name)
	}
	if err == nil {
		s.version, err = conn.Q.CatalogVersion(ctx, s.oids)
	}
	for i := 0; i < len(members) && err == nil; i++ {
		if s.Live[i].Def, err = catalog.Read(ctx, conn.Q, s.oids[i]); err == nil && !members[i].Reference() {
			s.Dependents[i], err = catalog.ReadDependents(ctx, conn.Q, s.oids[i])
		}
	}
	if err != nil {
		return nil, conn.Node.Wrap(err)
	}
	return s, conn.Run(ctx, "ROLLBACK TO survey")
}

// Views returns the views that read the tables, newest first: a query locks a view before what the view reads.
func (s *LiveTables) Views() []catalog.View {
	var views []catalog.View
	for _, d := range s.Dependents {
		views = append(views, d.Views...)
	}
	slices.SortFunc(views, func(a, b catalog.View) int { return cmp.Compare(b.OID, a.OID) })
	return slices.CompactFunc(views, func(a, b catalog.View) bool { return a.OID == b.OID })
}

// CheckDependents returns an error if anything but views and the tables' own foreign keys is bound to the tables.
func (s *LiveTables) CheckDependents() error {
	sharded := s.Live.Sharded()
	for i, dependents := range s.Dependents {
		name := s.Live[i].Name
		if len(dependents.Others) > 0 {
			return fmt.Errorf("%s %s depends on %s, and cannot be re-pointed", dependents.Others[0].Type, dependents.Others[0].Identity, name)
		}
		if j := slices.IndexFunc(dependents.References, func(r catalog.Reference) bool { return !sharded.HasOID(r.TableOID) }); j >= 0 {
			return fmt.Errorf("another table's foreign key %s points at %s, and cannot be re-pointed", dependents.References[j].Constraint, name)
		}
	}
	return nil
}

// Lock locks the views, the tables and some others, straight at the strongest
// level, since a busy table never lets a weaker lock be upgraded. It then checks that nothing has been altered since it was read.
func (s *LiveTables) Lock(ctx context.Context, attempt lockwait.Attempt, conn *cluster.Conn, others []sqltext.Name) error {
	var statements []string
	for _, view := range s.Views() {
		statements = append(statements, ddl.LockView(view))
	}
	statements = append(statements, ddl.LockTables(append(s.Live.Roots().Names(), others...)...)...)
	if err := attempt.LockAll(ctx, conn, statements); err != nil {
		return err
	}
	version, err := conn.Q.CatalogVersion(ctx, s.oids)
	if err == nil && version != s.version {
		return &lockwait.RetryError{Reason: "a table or view was altered just before it was locked"}
	}
	return conn.Node.Wrap(err)
}

// PrepareSwap returns the statements that put staged tables in the place of the
// live ones, other than reference tables. Those are renamed and made read-only.
func (s *LiveTables) PrepareSwap(ctx context.Context, q *queries.Queries, staged ddl.NameFunc, reason string) ([]string, error) {
	live := s.Live.Sharded()
	statements := live.ParentsFirst(func(m ddl.Member) []string { return ddl.DropForeignKeys(m.Name, m.Def) })
	for _, m := range live {
		statements = append(statements, ddl.ReadOnly(m.Name, reason)...)
		statements = append(statements, ddl.RenameReplaced(m)...)
	}
	for _, m := range live {
		successor, err := catalog.ReadNamed(ctx, q, staged(m.Table))
		if err != nil {
			return nil, err
		}
		statements = append(statements, ddl.Table.SetSchema(successor.Name, m.Name.Schema))
		statements = append(statements, ddl.Regrant(m.Name, m.Def.Owner, privileges(successor), privileges(m.Def))...)
		for _, sequence := range m.Def.Sequences {
			if !sequence.IsIdentity {
				continue
			}
			handover, err := ContinueSequence(ctx, q, m, sequence)
			if err != nil {
				return nil, err
			}
			statements = append(statements, handover...)
		}
	}
	for _, view := range slices.Backward(s.Views()) {
		statements = append(statements, ddl.ReplaceView(view))
	}
	return statements, nil
}

func privileges(def catalog.Table) ddl.Privileges {
	// The link was granted access only for the time of the job.
	grants := slices.DeleteFunc(slices.Clone(def.Grants), func(g catalog.Grant) bool { return strings.HasPrefix(g.Grantee, topology.LinkRolePrefix) })
	return ddl.Privileges{Explicit: def.HasGrants, Grants: grants}
}

// ContinueSequence makes the successor's identity go on where the table's stopped.
func ContinueSequence(ctx context.Context, q *queries.Queries, m ddl.Member, sequence catalog.Sequence) ([]string, error) {
	rows, err := q.ListGrants(ctx, sequence.OID)
	want := ddl.Privileges{Explicit: sequence.HasGrants}
	for _, row := range rows {
		want.Grants = append(want.Grants, catalog.Grant(row))
	}
	name := sequence.Qualified()
	return append(ddl.Regrant(name, m.Def.Owner, ddl.Privileges{}, want),
		"SELECT setval("+name.Regclass()+", last_value, is_called) FROM "+ddl.Replaced(m.Table, sequence.Name, sequence.OID).String()), err
}

// DropReplacedRouter drops a router that a swap has replaced, if it is still there. Its sequences go to the table that has its name now.
func DropReplacedRouter(ctx context.Context, run *jobs.Run, policy lockwait.Policy, name sqltext.Name, oid uint32) error {
	router, err := catalog.Read(ctx, run.Cluster.Queries, oid)
	if errors.Is(err, verdict.ErrNotFound) {
		return nil
	}
	if err == nil {
		err = lockwait.OneByOne(ctx, run, run.Cluster.Coordinator(), policy, append(ddl.ReownSequences(router, name), ddl.Cascade(ddl.Table.Drop(router.Name))))
	}
	if err != nil {
		return fmt.Errorf("drop the former router of %s: %w", name, err)
	}
	return nil
}
