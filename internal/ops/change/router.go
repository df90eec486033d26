package change

import (
	"context"
	"slices"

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
		s.skipped = max(s.skipped, skippedRouterChanges)
		return nil
	}
	return s.exec(ctx, statements...)
}

// remirror returns the SQL for the result of compareMirrors. Drop must run before any other change of the routers, and add after it.
func remirror(before, after ddl.Family, recreate func(ddl.Mirror) bool, cascade bool) (drop, add []string) {
	lost, gained := compareMirrors(before, after, recreate)
	return ddl.DropMirrors(lost, cascade), ddl.AddMirrors(gained)
}

func isUnique(m ddl.Mirror) bool { return m.Unique }

// changeRouters runs statements on routers, and brings their mirrors in line.
func (op *operation) changeRouters(ctx context.Context, before, after ddl.Family, statements ...string) error {
	drop, add := remirror(before, after, nil, op.Cascade)
	if len(drop) > 0 {
		op.out.locksPerRoute = max(op.out.locksPerRoute, 2)
	}
	return op.onRouters(ctx, slices.Concat(drop, statements, add)...)
}

// changeRoutersWithoutRoutes is changeRouters for statements that PostgreSQL runs only on a table without foreign partitions. It drops the foreign
// partitions first, and creates them again afterwards.
func (op *operation) changeRoutersWithoutRoutes(ctx context.Context, before, after ddl.Family, statements ...string) error {
	op.out.locksPerRoute = locksToRebuildRoute
	// CASCADE applies only to mirrors that go for good. A unique mirror that is dropped for a moment must not take a view with it.
	kept, _ := remirror(before, after, nil, op.Cascade)
	drop, _ := remirror(before, after, isUnique, false)
	// A new foreign partition takes its parent's checks as validated, and the planner would then skip old rows that break one.
	unvalidated := func(m ddl.Mirror) bool { return !m.IsIndex && !m.Unique && after.HasUnvalidatedCheck(m.Name) }
	routes, _ := remirror(after, after, unvalidated, false)
	_, add := remirror(before, after, func(m ddl.Mirror) bool { return m.Unique || unvalidated(m) }, false)
	for _, def := range after {
		drop = append(drop, ddl.DropRoutes(def.Table)...)
		routes = append(routes, ddl.CreateRoutes(def.Name, def.Table, op.placements(def.Table))...)
	}
	routes = append(routes, ddl.SyncRouteOwners(after[0].Name))
	return op.onRouters(ctx, slices.Concat(kept, drop, statements, routes, add)...)
}
