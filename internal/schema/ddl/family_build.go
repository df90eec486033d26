package ddl

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
)

// This file holds the statements with which a job builds its tables on the coordinator. A plan rehearses the same statements.

// CreateTemplates creates the members' templates. Each member's Def must be that of the application's table.
func (f Family) CreateTemplates(all topology.Tables) []string {
	return slices.Concat(
		f.ParentsFirst(func(m Member) []string {
			return append([]string{CreateSchema(Template(m.Table).Schema)}, CreateTable(Template(m.Table), m.Def)...)
		}),
		f.AttachPartitions(Template),
		f.ChildrenFirst(func(m Member) []string { return AddConstraintsAndIndexes(Template(m.Table), m.Def) }),
		f.Sharded().ChildrenFirst(func(m Member) []string {
			keys := ForeignKeys(m.Def, all, Template)
			return append(AddConstraints(Template(m.Table), keys), ConstraintComments(Template(m.Table), keys)...)
		}),
		f.ParentsFirst(func(m Member) []string {
			return append(Comments(Template(m.Table), m.Def), CommentsAndTablespaces(Template(m.Table), m.Def)...)
		}),
	)
}

// CreateBareRouters creates the members' routers, without their foreign partitions.
func (f Family) CreateBareRouters(staged NameFunc) []string {
	return append(f.ParentsFirst(func(m Member) []string {
		router := staged(m.Table)
		return slices.Concat([]string{CreateSchema(router.Schema)}, CreateRouter(router, m.Table, m.Def), CreateBranches(router, m.Table))
	}), f.AttachPartitions(staged)...)
}

// CreateRoutesAt creates the members' foreign partitions for one shard index. The caller must hold the group's advisory lock.
func (f Family) CreateRoutesAt(staged NameFunc, index int, node topology.NodeID) []string {
	return f.Leaves().ParentsFirst(func(m Member) []string {
		return []string{CreateSchema(Route(m.Table, index).Schema), CreateRoute(staged(m.Table), m.Table, index, node)}
	})
}

// CompleteRouters gives the members' routers their mirrors, triggers, comments and owner. Their foreign partitions must exist.
func (f Family) CompleteRouters(staged NameFunc) []string {
	return slices.Concat(
		f.ChildrenFirst(func(m Member) []string { return AddMirrors(Mirrors(staged(m.Table), m.Def)) }),
		f.ParentsFirst(func(m Member) []string { return TriggersCommentsAndOwner(staged(m.Table), m.Def) }),
	)
}

// Successor defines the ordinary table that replaces a router: the template with the router's owner, comments, defaults and identity. It has
// no triggers, and its identity is BY DEFAULT, so that rows can be copied into it.
func Successor(template, router catalog.Table) catalog.Table {
	def := template
	def.Owner, def.Comment, def.Sequences, def.Triggers = router.Owner, router.Comment, router.Sequences, nil
	def.Columns = slices.Clone(template.Columns)
	for i := range def.Columns {
		c := &def.Columns[i]
		live, _ := router.Column(c.Name)
		if c.Expression, c.Identity, c.Comment = live.Expression, live.Identity, live.Comment; c.Identity != "" {
			c.Identity = "d"
		}
	}
	return def
}

// CreateSuccessors creates the ordinary tables that will replace routers, without the triggers and checks that copied rows would meet.
func (f Family) CreateSuccessors(staged NameFunc) []string {
	return slices.Concat(
		f.ParentsFirst(func(m Member) []string {
			return append([]string{CreateSchema(staged(m.Table).Schema)}, CreateTable(staged(m.Table), m.Def)...)
		}),
		f.AttachPartitions(staged),
		f.ParentsFirst(func(m Member) []string { return TriggersCommentsAndOwner(staged(m.Table), m.Def) }),
	)
}

// CompleteSuccessors gives those tables their checks and indexes, once they are filled.
func (f Family) CompleteSuccessors(staged NameFunc) []string {
	return slices.Concat(
		f.ChildrenFirst(func(m Member) []string { return AddConstraintsAndIndexes(staged(m.Table), m.Def) }),
		f.ParentsFirst(func(m Member) []string { return CommentsAndTablespaces(staged(m.Table), m.Def) }),
	)
}
