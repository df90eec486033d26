package routing

import (
	"context"
	"errors"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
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

// Plan reads a worker's routers inside its transaction, and returns what makes them as wanted.
func (u *Update) Plan(ctx context.Context, conn *cluster.Conn) (Work, error) {
	return catalog.WithStandardSettings(ctx, conn.Q, func() (Work, error) {
		roles, err := u.check(ctx, conn)
		if err != nil {
			return Work{}, err
		}
		have := ddl.FamilyOf(u.former)
		for i, m := range have {
			// One that is missing has no OID, and is built anew.
			if have[i].Def, err = catalog.ReadNamed(ctx, conn.Q, m.Name); err != nil && !errors.Is(err, verdict.ErrNotFound) {
				return Work{}, err
			}
		}
		return u.compare(have, roles), nil
	})
}

func (u *Update) compare(have ddl.Family, roles roles) Work {
	var w Work
	want := adaptAll(u.wanted.Sharded())
	// A router holds no rows, so what is hard to alter is simply made again.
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
		w.Strip = append(w.Strip, "DROP TABLE IF EXISTS "+m.Name.String())
		if _, stays := want.Find(m.ID); !stays && !m.Partitioned {
			w.Build = slices.Concat(w.Build, []string{sqltext.AdvisoryLock(ddl.GroupLock(m.GroupID))}, ddl.DropRouteSchemas(m.Table))
		}
	}
	// While a table has a unique constraint, no foreign table can join it.
	joined := slices.ContainsFunc(fresh, func(m ddl.Member) bool { return m.ParentID != 0 })
	for _, m := range want {
		if def, found := kept[m.ID]; found {
			w.strip(m, adapt(def), joined)
			w.alterColumns(m, adapt(def))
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
		w.dress(m.Name, m, adapt(kept[m.ID]), joined, roles)
	}
	w.grantCopies(have.References(), u.wanted.References(), roles)
	return w
}

// alterable reports whether a router differs by no more than columns that were dropped or appended, and their trimmings.
func alterable(have, want ddl.Member) bool {
	if have.Def.Kind != catalog.Partitioned || have.Name != want.Name || have.ParentID != want.ParentID || have.Key != want.Key ||
		have.Def.PartitionBound != want.Def.PartitionBound || have.Def.PartitionKey != want.Def.PartitionKey {
		return false
	}
	position := 0
	for _, c := range have.Def.Columns {
		wanted, stays := want.Def.Column(c.Name)
		if !stays {
			continue
		}
		// A partition's columns may be in any order.
		inPlace := want.ParentID != 0 || want.Def.Columns[position].Name == c.Name
		if !inPlace || !sqltext.SameDefinition(wanted.Type, c.Type) || wanted.Collation != c.Collation || wanted.Generated != c.Generated ||
			c.IsGenerated() && !sqltext.SameDefinition(wanted.Expression, c.Expression) {
			return false
		}
		position++
	}
	return true
}

func sameMirror(m ddl.Mirror) func(ddl.Mirror) bool {
	return func(other ddl.Mirror) bool { return slices.EqualFunc(m.Add, other.Add, sqltext.SameDefinition) }
}

func sameTrigger(t catalog.Trigger) func(catalog.Trigger) bool {
	return func(other catalog.Trigger) bool {
		return t.Name == other.Name && t.Firing == other.Firing && sqltext.SameDefinition(t.Definition, other.Definition)
	}
}

func (w *Work) strip(want ddl.Member, have catalog.Table, allMirrors bool) {
	for _, trigger := range have.Triggers {
		if !slices.ContainsFunc(want.Def.Triggers, sameTrigger(trigger)) {
			w.Strip = append(w.Strip, "DROP TRIGGER "+sqltext.Ident(trigger.Name)+" ON "+want.Name.String())
		}
	}
	for _, mirror := range ddl.Mirrors(want.Name, have) {
		if allMirrors || !slices.ContainsFunc(ddl.Mirrors(want.Name, want.Def), sameMirror(mirror)) {
			w.Strip = append(w.Strip, mirror.Drop)
		}
	}
}

// alterColumns adds and drops columns on a root only, which its partitions follow.
func (w *Work) alterColumns(want ddl.Member, have catalog.Table) {
	table, root := "ALTER TABLE "+want.Name.String(), want.ParentID == 0
	for _, c := range slices.Backward(have.Columns) {
		if _, stays := want.Def.Column(c.Name); !stays && root {
			w.Strip = append(w.Strip, table+" DROP IF EXISTS "+sqltext.Ident(c.Name)+" CASCADE")
		}
	}
	for _, c := range want.Def.Columns {
		former, existed := have.Column(c.Name)
		alter := " ALTER " + sqltext.Ident(c.Name)
		switch only := "ALTER TABLE ONLY " + want.Name.String() + alter; {
		case !existed && root:
			w.Build = append(w.Build, want.Def.WithSearchPath(table+" ADD "+ddl.ColumnDefinition(c))...)
			continue
		case sqltext.SameDefinition(former.Expression, c.Expression) || c.IsGenerated():
		case c.Expression == "":
			w.Strip = append(w.Strip, only+" DROP DEFAULT")
		default:
			w.Build = append(w.Build, want.Def.WithSearchPath(only+" SET DEFAULT ("+c.Expression+")")...)
		}
		switch {
		case !root || former.NotNull == c.NotNull:
		case c.NotNull:
			w.Build = append(w.Build, table+alter+" SET NOT NULL")
		default:
			w.Build = append(w.Build, table+alter+" DROP NOT NULL")
		}
	}
}

// dress adds the keys, triggers and grants that a router lacks.
func (w *Work) dress(name sqltext.Name, want ddl.Member, have catalog.Table, allMirrors bool, roles roles) {
	for _, mirror := range ddl.Mirrors(name, want.Def) {
		if allMirrors || !slices.ContainsFunc(ddl.Mirrors(name, have), sameMirror(mirror)) {
			w.Build = append(w.Build, mirror.Add...)
		}
	}
	missing := want.Def
	missing.Triggers = slices.DeleteFunc(slices.Clone(missing.Triggers), func(t catalog.Trigger) bool { return slices.ContainsFunc(have.Triggers, sameTrigger(t)) })
	w.Build = slices.Concat(w.Build, ddl.Triggers(name, missing), regrant(name, roles.held(have), roles.wanted(want)))
}

// grantCopies lets those who may read a reference table read its copy.
func (w *Work) grantCopies(have, want ddl.Family, roles roles) {
	for _, m := range want {
		former, _ := have.Find(m.ID)
		w.Build = append(w.Build, regrant(m.Name, roles.held(former.Def), roles.wanted(m))...)
	}
}
