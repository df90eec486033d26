package change

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
)

// The lock table entries that one foreign partition takes, with its row types and its schema.
const (
	locksToDropRoute    = 4
	locksToRebuildRoute = 6
)

// onRouters runs statements on the application's own tables, unless this is a rehearsal.
func (s *session) onRouters(ctx context.Context, statements ...string) error {
	if s.rehearsal {
		s.unseen = max(s.unseen, routerParts)
		return nil
	}
	return s.exec(ctx, statements...)
}

func (d definition) mirrors() []ddl.Mirror { return ddl.Mirrors(d.table.Name, d.Table) }

// mirrored reports whether the router shows the constraint or index of a name.
func (d definition) mirrored(name string) bool {
	return d.table.Reference() || slices.ContainsFunc(d.mirrors(), func(m ddl.Mirror) bool { return m.Name == name })
}

// remirror returns the statements that take routers' mirrors from one definition
// to another: those to run before any other change of the routers, and those to
// run after. The mirrors that aside, if it is set, picks do not exist in between.
func remirror(before, after family, aside func(ddl.Mirror) bool, cascade bool) (drop, add []string) {
	missing := func(from definition, in family) []ddl.Mirror {
		others := in.find(from.table.ID).mirrors()
		return slices.DeleteFunc(from.mirrors(), func(m ddl.Mirror) bool {
			same := func(other ddl.Mirror) bool { return other.OID == m.OID && other.IsIndex == m.IsIndex }
			return slices.ContainsFunc(others, same) && (aside == nil || !aside(m))
		})
	}
	for _, def := range before {
		for _, m := range missing(def, after) {
			if cascade {
				m.Drop += " CASCADE"
			}
			drop = append(drop, m.Drop)
		}
	}
	// Partitions go first, so that their parent adopts their indexes under their own names.
	for _, def := range slices.Backward(after) {
		add = append(add, ddl.AddMirrors(missing(def, before))...)
	}
	return drop, add
}

func isUnique(m ddl.Mirror) bool { return m.Unique }

// inheritsIdentity reports whether a partition has an identity column, as it does since PostgreSQL 17. Attaching a router gives
// that to the router but not to its foreign partitions, and PostgreSQL then refuses to change or drop it while they are there.
func (f family) inheritsIdentity() bool {
	return slices.ContainsFunc(f, func(d definition) bool {
		return d.table.ParentID != 0 && slices.ContainsFunc(d.Columns, func(c catalog.Column) bool { return c.Identity != "" })
	})
}

// unvalidatedChecks returns the names of the checks that are NOT VALID on some of the tables.
func (f family) unvalidatedChecks() []string {
	var names []string
	for _, def := range f {
		for _, c := range def.Constraints {
			if c.Kind == catalog.Check && !c.Valid {
				names = appendNew(names, c.Name)
			}
		}
	}
	return names
}

// changeRouters runs statements on routers, and brings their mirrors in line.
func (op *operation) changeRouters(ctx context.Context, before, after family, statements ...string) error {
	drop, add := remirror(before, after, nil, op.Cascade)
	if len(drop) > 0 {
		op.out.locksPerRoute = max(op.out.locksPerRoute, 2)
	}
	return op.onRouters(ctx, slices.Concat(drop, statements, add)...)
}

// changeBareRouters is changeRouters for statements that PostgreSQL runs only
// on a table without foreign partitions. It takes them off, and makes them anew.
func (op *operation) changeBareRouters(ctx context.Context, before, after family, statements ...string) error {
	op.out.locksPerRoute = locksToRebuildRoute
	// A unique mirror that only steps aside must not take a view with it.
	kept, _ := remirror(before, after, nil, op.Cascade)
	drop, _ := remirror(before, after, isUnique, false)
	// A new foreign partition takes its parent's checks as validated, and the planner would then skip old rows that break one.
	names := after.unvalidatedChecks()
	unvalidated := func(m ddl.Mirror) bool { return !m.IsIndex && !m.Unique && slices.Contains(names, m.Name) }
	routes, _ := remirror(after, after, unvalidated, false)
	_, add := remirror(before, after, func(m ddl.Mirror) bool { return m.Unique || unvalidated(m) }, false)
	for _, def := range after {
		drop = append(drop, ddl.DropRoutes(def.table)...)
		routes = append(routes, ddl.CreateRoutes(def.table.Name, def.table, op.placements(def.table))...)
	}
	routes = append(routes, ddl.SyncRouteOwners(after[0].table.Name))
	return op.onRouters(ctx, slices.Concat(kept, drop, statements, routes, add)...)
}
