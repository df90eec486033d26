package routing

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/diff"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Work is what one routing worker must run. Changes to shared objects go between its two parts.
type Work struct {
	// Strip removes what is no longer wanted, and Build adds what is missing.
	Strip, Build []string
}

// All returns both parts.
func (w Work) All() []string { return slices.Concat(w.Strip, w.Build) }

// Plan reads a worker's routers inside its transaction, and returns the statements that turn them into the wanted ones.
func (u *Update) Plan(ctx context.Context, conn *cluster.Conn) (Work, error) {
	return catalog.WithStandardSettings(ctx, conn.Q, func() (Work, error) {
		roles, err := u.check(ctx, conn)
		if err != nil {
			return Work{}, err
		}
		have := ddl.FamilyOf(u.former)
		for i, m := range have {
			// A router that is missing keeps an empty definition, and so is created again.
			if have[i].Def, err = catalog.ReadNamed(ctx, conn.Q, m.Name); err != nil && !errors.Is(err, verdict.ErrNotFound) {
				return Work{}, fmt.Errorf("read the worker's routers: %w", err)
			}
		}
		return u.compare(have, roles), nil
	})
}

func (u *Update) compare(have ddl.Family, roles roles) Work {
	var w Work
	want := allForWorker(u.wanted.Sharded())
	// A router holds no rows, so one that is hard to alter is dropped and created again.
	kept := map[int32]catalog.Table{}
	for _, m := range want {
		_, parentKept := kept[m.ParentID]
		if former, found := have.Find(m.ID); found && (m.ParentID == 0 || parentKept) && alterable(former, m) {
			kept[m.ID] = former.Def
		}
	}
	isNew := func(m ddl.Member) bool {
		_, found := kept[m.ID]
		return !found
	}
	fresh := want.Where(isNew)
	for _, m := range slices.Backward(have.Sharded().Where(isNew)) {
		w.Strip = append(w.Strip, ddl.Table.DropIfExists(m.Name))
		if _, stays := want.Find(m.ID); !stays && !m.Partitioned {
			w.Build = slices.Concat(w.Build, []string{sqltext.AdvisoryLock(ddl.GroupLock(m.GroupID))}, ddl.DropRouteSchemas(m.Table))
		}
	}
	// No foreign table can be attached below a table that has a unique constraint, so a new partition means recreating all keys.
	attaching := slices.ContainsFunc(fresh, func(m ddl.Member) bool { return m.ParentID != 0 })
	for _, m := range want {
		if def, found := kept[m.ID]; found {
			w.dropParts(m, forWorker(def), attaching)
			w.alterColumns(m, forWorker(def))
		}
	}
	w.Build = append(w.Build, fresh.ParentsFirst(func(m ddl.Member) []string {
		statements := append([]string{sharedobj.CopySchema(m.Name.Schema)}, u.createRouter(m.Name, m)...)
		if parent, found := want.Find(m.ParentID); found {
			statements = append(statements, ddl.Attach(parent.Name, m.Name, m.Def))
		}
		return statements
	})...)
	for _, m := range slices.Backward(want) {
		w.addParts(m.Name, m, forWorker(kept[m.ID]), attaching, roles)
	}
	w.grantCopies(have.References(), u.wanted.References(), roles)
	return w
}

// alterable reports whether a router can be altered in place: its columns may have been dropped or appended, but not moved, retyped or generated
// differently.
func alterable(have, want ddl.Member) bool {
	if have.Def.Kind != catalog.Partitioned || have.Name != want.Name || have.ParentID != want.ParentID || have.Key != want.Key ||
		have.Def.PartitionBound != want.Def.PartitionBound || have.Def.PartitionKey != want.Def.PartitionKey {
		return false
	}
	return !slices.ContainsFunc(diff.Columns(have.Def.Columns, want.Def.Columns), func(c diff.Column) bool {
		// A partition's columns may be in any order. A collation must even be spelled alike.
		return !c.Extra() && !c.Missing() && (c.Position && want.ParentID == 0 || c.Type || c.Generation)
	})
}

// lacking returns the triggers and mirrors of a router's definition that another definition lacks, or defines differently.
// With allMirrors, it returns every mirror.
func lacking(router sqltext.Name, def, other catalog.Table, allMirrors bool) ([]catalog.Trigger, []ddl.Mirror) {
	mirrors := ddl.Mirrors(router, def)
	if !allMirrors {
		mirrors = diff.Lacking(diff.Mirrors(ddl.Mirrors(router, other), mirrors))
	}
	return diff.Lacking(diff.Triggers(other.Triggers, def.Triggers)), mirrors
}

// dropParts drops the triggers and keys that a router should not have.
func (w *Work) dropParts(want ddl.Member, have catalog.Table, allMirrors bool) {
	triggers, mirrors := lacking(want.Name, have, want.Def, allMirrors)
	for _, trigger := range triggers {
		w.Strip = append(w.Strip, ddl.DropTrigger(want.Name, trigger.Name))
	}
	for _, mirror := range mirrors {
		w.Strip = append(w.Strip, mirror.Drop)
	}
}

// alterColumns changes only defaults on a partition, which takes its columns and their NOT NULL from the root.
func (w *Work) alterColumns(want ddl.Member, have catalog.Table) {
	columns, root := diff.Columns(have.Columns, want.Def.Columns), want.ParentID == 0
	for _, c := range slices.Backward(columns) {
		if c.Extra() && root {
			w.Strip = append(w.Strip, ddl.DropRouterColumn(want.Name, c.Have.Name))
		}
	}
	for _, c := range columns {
		switch {
		case c.Missing() && root:
			w.Build = append(w.Build, want.Def.WithSearchPath(ddl.AddRouterColumn(want.Name, *c.Want))...)
		case c.Default && c.Want.Expression == "":
			w.Strip = append(w.Strip, ddl.Alter(want.Name, true, ddl.DropDefault(c.Want.Name))...)
		case c.Default || c.Missing() && c.Want.Expression != "" && !c.Want.IsGenerated():
			w.Build = append(w.Build, want.Def.WithSearchPath(ddl.Alter(want.Name, true, ddl.SetDefault(c.Want.Name, c.Want.Expression))...)...)
		}
		if c.NotNull && root {
			w.Build = append(w.Build, ddl.Table.Alter(want.Name, ddl.SetNotNull(c.Want.Name, c.Want.NotNull)))
		}
	}
}

// addParts adds the keys, triggers and grants that a router lacks.
func (w *Work) addParts(name sqltext.Name, want ddl.Member, have catalog.Table, allMirrors bool, roles roles) {
	triggers, mirrors := lacking(name, want.Def, have, allMirrors)
	missing := catalog.Table{Triggers: triggers, SearchPath: want.Def.SearchPath}
	w.Build = slices.Concat(w.Build, ddl.AddMirrors(mirrors), ddl.Triggers(name, missing), regrant(name, roles.managedGrants(have), roles.wantedGrants(want)))
}

// grantCopies lets those who may read a reference table read its copy.
func (w *Work) grantCopies(have, want ddl.Family, roles roles) {
	for _, m := range want {
		former, _ := have.Find(m.ID)
		w.Build = append(w.Build, regrant(m.Name, roles.managedGrants(former.Def), roles.wantedGrants(m))...)
	}
}
