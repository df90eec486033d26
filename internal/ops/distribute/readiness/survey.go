package readiness

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/rehearsal"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Outside its rehearsal a survey opens no transaction, so it holds no lock for longer than one statement.
const patience = "SET lock_timeout = '1s'; SET statement_timeout = '20s'"

// survey is one look at a request.
type survey struct {
	Request
	cluster *cluster.Cluster
	conn    *cluster.Conn
	server  queries.DescribeServerRow
	nodes   cluster.Nodes
	known   topology.Tables
	// members holds those of the request's tables that could be read.
	members     []*member
	foreignKeys []*foreignKey
	objects     []sharedobj.Object
	measured    measurement
	report      Report
}

// member is a table of the request with its definition.
type member struct {
	Member
	family []catalog.Table
	// dependents holds what is bound to each table of a sharded member's family, by its OID.
	dependents map[uint32]catalog.Dependents
	// keyType is empty unless the key is usable.
	keyType shardkey.Type
}

func (m *member) root() catalog.Table { return m.family[0] }

// below returns a table of the family and its partitions, each parent first.
func (m *member) below(top catalog.Table) []catalog.Table {
	tables, within := []catalog.Table{top}, map[uint32]bool{top.OID: true}
	for _, t := range m.family {
		if within[t.ParentOID] {
			tables, within[t.OID] = append(tables, t), true
		}
	}
	return tables
}

// leaves returns those of the tables that hold rows.
func leaves(tables []catalog.Table) []catalog.Table {
	return slices.DeleteFunc(slices.Clone(tables), func(t catalog.Table) bool { return t.Kind != catalog.Ordinary })
}

func conduct(ctx context.Context, c *cluster.Cluster, r Request, steps []step) (Report, error) {
	s := &survey{Request: r, cluster: c, report: Report{
		Verdict: verdict.New(), Capacity: []capacity.Check{}, Links: []capacity.Check{},
	}}
	if s.checkLimits(); len(s.report.Problems) > 0 {
		return s.report, nil
	}
	var err error
	if s.conn, err = c.Connect(ctx, c.Coordinator(), cluster.Session{Name: "shardhelm readiness"}); err != nil {
		return Report{}, err
	}
	defer s.conn.Release(ctx)
	defer s.measured.done.Wait()
	for _, run := range slices.Concat([]step{(*survey).readCluster}, steps) {
		if err = run(s, ctx); err != nil {
			break
		}
	}
	if pgerr.HasCode(err, pgerrcode.LockNotAvailable, pgerrcode.DeadlockDetected) {
		err = s.nameLockers(ctx)
	}
	if pgerr.Code(err) != "" && !pgerr.IsUnreachable(err) && ctx.Err() == nil {
		s.refuse(verdict.Problemf(rehearsal.CodeRejected, "The tables cannot be examined, so the report is not complete: %s.", pgerr.Describe(err)))
		err = nil
	}
	s.report.Fixes = allFixes(s.report.Problems)
	return s.report, c.Coordinator().Wrap(err)
}

func (s *survey) checkLimits() {
	if len(s.Members) == 0 {
		s.refuse(verdict.Problemf("no_table", "Name a table to distribute.").At("table"))
	}
	if len(s.Members) > MaxMembers {
		s.refuse(verdict.Problemf("too_many_tables", "One job takes at most %d tables, not %d.", MaxMembers, len(s.Members)).At("table"))
	}
	if s.Shards < 0 || s.Shards > MaxShards {
		s.refuse(verdict.Problemf("shard_count", "The number of shards must be from 1 to %d, not %d.", MaxShards, s.Shards).At("shards"))
	}
}

func (s *survey) readCluster(ctx context.Context) (err error) {
	if err := s.conn.Run(ctx, patience); err != nil {
		return err
	}
	if s.server, err = s.conn.Q.DescribeServer(ctx); err != nil {
		return err
	}
	if s.known, err = topology.LoadTables(ctx, s.conn.Q); err != nil {
		return err
	}
	s.nodes, err = s.cluster.Nodes(ctx)
	return err
}

// nameLockers reports who kept the survey from reading a table.
func (s *survey) nameLockers(ctx context.Context) error {
	oids := []uint32{}
	for _, m := range s.Members {
		if oid, _, err := catalog.Find(ctx, s.conn.Q, m.Name); err == nil {
			oids = append(oids, oid)
		}
	}
	lockers, err := s.conn.Q.ListExclusiveLockers(ctx, oids)
	sentences := []string{"A table or a view is locked, so the report is not complete."}
	for _, l := range lockers {
		who, does := fmt.Sprintf("Session %d (role %s, application %q)", l.PID, l.Role, l.Application), "holds"
		if l.PID == 0 {
			who = "A prepared transaction"
		}
		if !l.Granted {
			does = "waits for"
		}
		sentences = append(sentences, fmt.Sprintf("%s %s an exclusive lock on %s.", who, does, l.Relation))
	}
	s.refuse(verdict.Problemf(transfer.CodeLocked, "%s Check again once it has let go.", strings.Join(sentences, " ")))
	return err
}

// refuse adds those problems that the report does not have yet.
func (s *survey) refuse(problems ...verdict.Problem) {
	for _, p := range problems {
		if !slices.Contains(s.report.Problems, p) {
			s.report.Problems = append(s.report.Problems, p)
		}
	}
}

func (s *survey) warn(code, format string, args ...any) {
	s.report.Hazards = append(s.report.Hazards, verdict.Hazard{Code: code, Message: fmt.Sprintf(format, args...)})
}

// sharded returns the members that are not reference tables.
func (s *survey) sharded() []*member {
	return slices.DeleteFunc(slices.Clone(s.members), (*member).Reference)
}

// references returns the members that are to become reference tables.
func (s *survey) references() []*member {
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return !m.Reference() })
}

// memberOf returns the member that a table is, or is a partition of, or nil.
func (s *survey) memberOf(name sqltext.Name) *member {
	for _, m := range s.members {
		if slices.ContainsFunc(m.family, func(t catalog.Table) bool { return t.Name == name }) {
			return m
		}
	}
	return nil
}

// exists reports whether a query finds a row. One that may not, or cannot in time, is taken to have found one.
func (s *survey) exists(ctx context.Context, query string) (found bool, err error) {
	err = s.conn.QueryRow(ctx, "SELECT "+ownQuery+" EXISTS ("+query+")").Scan(&found)
	if unreadable(ctx, err) {
		return true, nil
	}
	return found, err
}

// unreadable reports whether reading rows failed for want of a right or of time, or for a function
// in an index that does not work in this session. The rehearsal reports the last.
func unreadable(ctx context.Context, err error) bool {
	return ctx.Err() == nil && (pgerrcode.IsSyntaxErrororAccessRuleViolation(pgerr.Code(err)) ||
		pgerr.HasCode(err, pgerrcode.InvalidSchemaName, pgerrcode.QueryCanceled))
}
