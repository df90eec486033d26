package ddl

import (
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// AddColumn returns the ALTER TABLE action that adds a column to a shard. Existing rows get fill, if there is one.
func AddColumn(c catalog.Column, fill string) string {
	if !c.IsGenerated() {
		c.Expression, c.UsesRelation = fill, false
	}
	return "ADD COLUMN " + columns(sqltext.Name{}, catalog.Table{Columns: []catalog.Column{c}}, shardForm)
}

// ColumnOptions returns the ALTER TABLE actions that give a column its storage and statistics options.
func ColumnOptions(c catalog.Column) []string {
	return columnOptions(catalog.Table{Columns: []catalog.Column{c}})
}

// ShardDefault returns the ALTER TABLE action that gives a shard's column its default.
func ShardDefault(c catalog.Column) string {
	if c.UsesRelation {
		return DropDefault(c.Name)
	}
	return SetDefault(c.Name, c.Expression)
}

// DropDefault returns the ALTER TABLE action that drops a column's default.
func DropDefault(column string) string { return "ALTER " + sqltext.Ident(column) + " DROP DEFAULT" }

// Alter returns one ALTER TABLE for all the actions, or nothing if there are none.
func Alter(table sqltext.Name, only bool, actions ...string) []string {
	switch {
	case len(actions) == 0:
		return nil
	case only:
		return []string{"ALTER TABLE ONLY " + table.String() + " " + strings.Join(actions, ", ")}
	}
	return []string{Table.Alter(table, strings.Join(actions, ", "))}
}

// AddIndex gives a table one of def's indexes, as a constraint if it is one. An invalid index belongs to a partitioned table and is missing
// from some partition, so it is created with ONLY.
func AddIndex(table sqltext.Name, def catalog.Table, index catalog.Index) string {
	on := table.String()
	if !index.Valid {
		on = "ONLY " + on
	}
	if c, owned := def.ConstraintOf(index); owned {
		return def.WithSearchPath("ALTER TABLE " + on + " " + AddConstraint(c))[0]
	}
	return def.WithSearchPath(createIndex("", on, index))[0]
}

// RenameRoutes gives a router's foreign partitions the table's new name.
func RenameRoutes(t topology.Table, name string) []string {
	if t.Partitioned {
		return nil
	}
	statements := make([]string, t.Shards)
	for index := range statements {
		statements[index] = ForeignTable.Rename(Route(t, index), name)
	}
	return statements
}

// MoveRoutes moves a table's foreign partitions after the table has changed its schema. The caller must hold the group's advisory lock.
func MoveRoutes(from, to topology.Table) []string {
	if from.Partitioned {
		return nil
	}
	var statements []string
	for index := range from.Shards {
		route := Route(to, index)
		statements = append(statements, CreateSchema(route.Schema), ForeignTable.SetSchema(Route(from, index), route.Schema),
			ForeignTable.Alter(route, "OPTIONS (SET schema_name "+sqltext.Literal(Shard(to, index).Schema)+")"))
	}
	return append(statements, DropRouteSchemas(from)...)
}

// SyncRouteOwners gives a router's foreign partitions the router's owner. It calls a function, since direct DDL on them is refused.
func SyncRouteOwners(router sqltext.Name) string {
	return "SELECT shardhelm.entrust_routes(" + router.Regclass() + ")"
}

// ReplaceOptions returns the actions that give a table other storage options, each of which is "name=value".
func ReplaceOptions(have, want []string) (actions []string) {
	names := make([]string, len(have))
	for i, option := range have {
		names[i], _, _ = strings.Cut(option, "=")
	}
	if len(have) > 0 {
		actions = append(actions, "RESET ("+strings.Join(names, ", ")+")")
	}
	if len(want) > 0 {
		actions = append(actions, "SET ("+sqltext.Options(want)+")")
	}
	return actions
}
