package routing

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// need is a relation on the coordinator that a trigger's function names.
type need struct {
	trigger  string
	relation sqltext.Name
}

func exists(ctx context.Context, q *queries.Queries, name sqltext.Name) (bool, error) {
	return q.RelationExists(ctx, queries.RelationExistsParams{Schema: name.Schema, Name: name.Name})
}

func readNeeds(ctx context.Context, q *queries.Queries, def catalog.Table) ([]need, error) {
	triggers, err := q.ListTriggerBodies(ctx, def.OID)
	var needs []need
	for _, trigger := range triggers {
		for _, name := range script.Mentions(trigger.Body) {
			found, err := exists(ctx, q, name)
			if err != nil {
				return nil, err
			}
			if found {
				needs = append(needs, need{trigger: trigger.Name, relation: name})
			}
		}
	}
	return needs, err
}

// CheckNew returns a refusal if a routing worker could not route some tables that are not distributed yet.
func CheckNew(ctx context.Context, coordinator *queries.Queries, worker *cluster.Conn, members ddl.Family) error {
	all, err := topology.LoadTables(ctx, coordinator)
	if err != nil {
		return err
	}
	u := &Update{wanted: members, all: all, needs: map[int32][]need{}}
	for _, m := range members.Sharded() {
		if u.needs[m.ID], err = readNeeds(ctx, coordinator, m.Def); err != nil {
			return err
		}
		u.all = append(u.all, m.Table)
	}
	_, err = u.check(ctx, worker)
	return err
}

// CheckAll returns a refusal if a database could not route the tables that are distributed now.
func CheckAll(ctx context.Context, c *cluster.Cluster, worker *cluster.Conn) error {
	var u *Update
	err := c.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if _, err := tx.Exec(ctx, sqltext.SetLockTimeout(time.Second)); err != nil {
			return err
		}
		tables, err := topology.LoadTables(ctx, q)
		if err == nil {
			u, err = NewUpdate(ctx, q, nil, tables.Where(topology.Table.Active))
		}
		return err
	})
	if pgerr.HasCode(err, pgerrcode.LockNotAvailable) {
		return nil // the job looks again
	}
	if err == nil {
		_, err = u.check(ctx, worker)
	}
	return err
}

// check refuses, all at once, whatever the worker lacks for the wanted tables.
func (u *Update) check(ctx context.Context, conn *cluster.Conn) (roles, error) {
	r, err := readRoles(ctx, conn)
	if err != nil {
		return roles{}, err
	}
	problems, err := u.checkRowless(ctx, conn)
	if err != nil {
		return roles{}, err
	}
	for _, m := range u.wanted.Sharded() {
		found, err := u.checkTable(ctx, conn, m)
		if err != nil {
			return roles{}, err
		}
		for _, p := range append(found, r.check(conn.Node, m)...) {
			if !slices.Contains(problems, p) {
				problems = append(problems, p)
			}
		}
	}
	return r, verdict.Refuse(problems...)
}

// checkRowless holds the worker's routers to what lets them be dropped and made again at will.
func (u *Update) checkRowless(ctx context.Context, conn *cluster.Conn) ([]verdict.Problem, error) {
	var problems []verdict.Problem
	for _, router := range u.former.Where(func(t topology.Table) bool { return !t.Reference() }) {
		stored, err := conn.Q.ListStoredWithin(ctx, queries.ListStoredWithinParams{Schema: router.Name.Schema, Name: router.Name.Name})
		if err != nil {
			return nil, err
		}
		for _, table := range stored {
			problems = append(problems, verdict.Problemf("routing_rows",
				"On %s, the ordinary table %s stands in for the router of %s, or for a part of it. Detach or rename it there.", conn.Node, table, router.Name))
		}
	}
	return problems, nil
}

// check excuses a missing owner, which is often a role that nobody signs in as.
func (r roles) check(node cluster.Node, m ddl.Member) []verdict.Problem {
	var problems []verdict.Problem
	for _, g := range r.held(m.Def) {
		if !r.has(g.Grantee) && g.Grantee != m.Def.Owner {
			problems = append(problems, verdict.Problemf("routing_role",
				"Role %s may use %s, but does not exist on %s. Create it there, with its password.", sqltext.Ident(g.Grantee), m.Name, node,
			).WithAdminFix("CREATE ROLE "+sqltext.Ident(g.Grantee)+" LOGIN;"))
		}
	}
	return problems
}

func (u *Update) checkTable(ctx context.Context, conn *cluster.Conn, m ddl.Member) ([]verdict.Problem, error) {
	problems, err := sharedobj.CheckSchema(ctx, conn.Q, conn.Node.Name, m.Name.Schema)
	if err != nil {
		return nil, err
	}
	if _, ours := u.former.Find(m.Name); !ours {
		taken, err := exists(ctx, conn.Q, m.Name)
		if err != nil {
			return nil, err
		}
		if taken {
			problems = append(problems, verdict.Problemf("routing_name", "%s has its own %s, where a router must go. Drop or rename it there.", conn.Node, m.Name))
		}
	}
	for _, c := range m.Def.Columns {
		if c.UsesRelation && strings.Contains(drawRemotely(c.Expression), "::regclass") {
			problems = append(problems, verdict.Problemf("routing_default",
				"The default of %s in %s names a relation other than in nextval, which %s could not reach.", sqltext.Ident(c.Name), m.Name, conn.Node))
		}
	}
	for _, n := range u.needs[m.ID] {
		found, err := exists(ctx, conn.Q, n.relation)
		if err != nil {
			return nil, err
		}
		if !found && !slices.ContainsFunc(u.all, func(t topology.Table) bool {
			return t.Name == n.relation || n.relation == sqltext.Name{Name: t.Name.Name}
		}) {
			problems = append(problems, verdict.Problemf("routing_trigger", "Trigger %s on %s needs %s, which %s does not have. "+
				"Distribute that table too, create it there, or do without routing.", sqltext.Ident(n.trigger), m.Name, n.relation, conn.Node))
		}
	}
	return problems, nil
}
