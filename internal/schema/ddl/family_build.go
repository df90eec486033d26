package ddl

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
)

// The statements with which a job builds its tables on the coordinator. A plan rehearses the very same.

// CreateTemplates creates the templates of members that are defined as the application has them.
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

// CompleteRouters gives the members' routers what they can have only once their foreign partitions exist.
func (f Family) CompleteRouters(staged NameFunc) []string {
	return slices.Concat(
		f.ChildrenFirst(func(m Member) []string { return AddMirrors(Mirrors(staged(m.Table), m.Def)) }),
		f.ParentsFirst(func(m Member) []string { return TriggersCommentsAndOwner(staged(m.Table), m.Def) }),
	)
}

// Successor joins what a template knows of a table with what lives on its router, other than triggers.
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

// CreateSuccessors creates the ordinary tables that will replace routers, with nothing that would fire or refuse as rows are written.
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
