package routing

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// forWorker returns the part of a router's definition that a routing worker has.
// Sequences stay on the coordinator, which is what keeps their values unique.
func forWorker(def catalog.Table) catalog.Table {
	def.Columns = slices.Clone(def.Columns)
	for i, c := range def.Columns {
		column := catalog.Column{
			Name: c.Name, Type: c.Type, Collation: c.Collation, NotNull: c.NotNull, Generated: c.Generated, Statistics: -1,
			Expression: withRemoteNextval(c.Expression),
		}
		for _, s := range def.Sequences {
			if s.IsIdentity && s.ColumnName == c.Name {
				column.Expression = withRemoteNextval("nextval('" + strings.ReplaceAll(s.Qualified().String(), "'", "''") + "'::regclass)")
			}
		}
		def.Columns[i] = column
	}
	def.Constraints = slices.DeleteFunc(slices.Clone(def.Constraints), func(c catalog.Constraint) bool {
		return c.Kind != catalog.PrimaryKey && c.Kind != catalog.Unique
	})
	for i := range def.Constraints {
		def.Constraints[i].Comment = ""
	}
	def.Triggers = slices.Clone(def.Triggers)
	for i := range def.Triggers {
		def.Triggers[i].Comment = ""
	}
	def.Indexes, def.Sequences, def.NotNulls = nil, nil, nil
	return def
}

// withRemoteNextval rewrites each nextval in a default, as the catalog prints it, to take its value from the coordinator.
func withRemoteNextval(expression string) string {
	before, rest, found := strings.Cut(expression, "nextval('")
	name, after, closed := strings.Cut(rest, "'::regclass)")
	if !found || !closed {
		return expression
	}
	return before + "shardhelm.next_value('" + name + "'::text)" + withRemoteNextval(after)
}

func allForWorker(family ddl.Family) ddl.Family {
	adapted := slices.Clone(family)
	for i, m := range adapted {
		adapted[i].Def = forWorker(m.Def)
	}
	return adapted
}

// createRouter creates one member's router with its foreign partitions, attached to nothing yet.
func (u *Update) createRouter(name sqltext.Name, m ddl.Member) []string {
	return slices.Concat(
		[]string{sqltext.AdvisoryLock(ddl.GroupLock(m.GroupID))},
		ddl.CreateRouter(name, m.Table, m.Def), ddl.CreateRoutes(name, m.Table, u.groups[m.GroupID].Placements),
	)
}
