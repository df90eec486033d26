package routing

import (
	"context"
	"fmt"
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
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// triggerRelation is a relation on the coordinator that a trigger's function names.
type triggerRelation struct {
	trigger  string
	relation sqltext.Name
}

func relationExists(ctx context.Context, q *queries.Queries, name sqltext.Name) (bool, error) {
	return q.RelationExists(ctx, queries.RelationExistsParams{Schema: name.Schema, Name: name.Name})
}

func readTriggerRelations(ctx context.Context, q *queries.Queries, def catalog.Table) ([]triggerRelation, error) {
	triggers, err := q.ListTriggerBodies(ctx, def.OID)
	var triggerRelations []triggerRelation
	for _, trigger := range triggers {
		relations, err := sharedobj.MentionedRelations(ctx, q, trigger.Body)
		if err != nil {
			return nil, err
		}
		for _, name := range relations {
			triggerRelations = append(triggerRelations, triggerRelation{trigger: trigger.Name, relation: name})
		}
	}
	return triggerRelations, err
}

// CheckNew returns a refusal if a routing worker could not route some tables that are not distributed yet.
func CheckNew(ctx context.Context, coordinator *queries.Queries, worker *cluster.Conn, members ddl.Family) error {
	all, err := topology.LoadTables(ctx, coordinator)
	if err != nil {
		return err
	}
	u := &Update{wanted: members, all: all, triggerRelations: map[int32][]triggerRelation{}}
	for _, m := range members.Sharded() {
		if u.triggerRelations[m.ID], err = readTriggerRelations(ctx, coordinator, m.Def); err != nil {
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
		return nil // The job repeats this check.
	}
	if err == nil {
		_, err = u.check(ctx, worker)
	}
	return err
}

// check returns the worker's roles, and one refusal that lists all that the worker lacks for the wanted tables.
func (u *Update) check(ctx context.Context, conn *cluster.Conn) (roles, error) {
	r, err := readRoles(ctx, conn)
	if err != nil {
		return roles{}, fmt.Errorf("list the worker's roles: %w", err)
	}
	problems, err := u.checkHoldNoRows(ctx, conn)
	if err != nil {
		return roles{}, err
	}
	for _, m := range u.wanted.Sharded() {
		found, err := u.checkTable(ctx, conn, m)
		if err != nil {
			return roles{}, err
		}
		for _, p := range append(found, r.checkGrantees(conn.Node, m)...) {
			if !slices.Contains(problems, p) {
				problems = append(problems, p)
			}
		}
	}
	return r, verdict.Refuse(problems...)
}

// checkHoldNoRows finds ordinary tables within the worker's routers. Their rows would be lost when a router is dropped and created again.
func (u *Update) checkHoldNoRows(ctx context.Context, conn *cluster.Conn) ([]verdict.Problem, error) {
	var problems []verdict.Problem
	for _, router := range u.former.Where(func(t topology.Table) bool { return !t.Reference() }) {
		stored, err := conn.Q.ListStoredWithin(ctx, queries.ListStoredWithinParams{Schema: router.Name.Schema, Name: router.Name.Name})
		if err != nil {
			return nil, fmt.Errorf("look for ordinary tables in a router: %w", err)
		}
		for _, table := range stored {
			problems = append(problems, verdict.Problemf("routing_rows",
				"On %s, the ordinary table %s stands in for the router of %s, or for a part of it. Detach or rename it there.", conn.Node, table, router.Name))
		}
	}
	return problems, nil
}

// checkGrantees finds grantees that the worker lacks. It passes over the owner, which is often a role that nobody signs in as.
func (r roles) checkGrantees(node cluster.Node, m ddl.Member) []verdict.Problem {
	var problems []verdict.Problem
	for _, g := range r.managedGrants(m.Def) {
		if !r.has(g.Grantee) && g.Grantee != m.Def.Owner {
			problems = append(problems, verdict.Problemf("routing_role",
				"Role %s may use %s, but does not exist on %s. Create it there, with its password.", sqltext.Ident(g.Grantee), m.Name, node,
			).WithAdminFix(ddl.CreateLoginRole(g.Grantee)+";"))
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
		taken, err := relationExists(ctx, conn.Q, m.Name)
		if err != nil {
			return nil, err
		}
		if taken {
			problems = append(problems, verdict.Problemf("routing_name", "%s has its own %s, where a router must go. Drop or rename it there.", conn.Node, m.Name))
		}
	}
	for _, c := range m.Def.Columns {
		if c.UsesRelation && strings.Contains(withRemoteNextval(c.Expression), "::regclass") {
			problems = append(problems, verdict.Problemf("routing_default",
				"The default of %s in %s names a relation other than in nextval, which %s could not reach.", sqltext.Ident(c.Name), m.Name, conn.Node))
		}
	}
	for _, n := range u.triggerRelations[m.ID] {
		found, err := relationExists(ctx, conn.Q, n.relation)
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
