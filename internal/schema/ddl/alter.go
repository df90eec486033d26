package ddl

import (
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// AddColumn returns the ALTER TABLE action that adds a column to a shard. Existing rows get fill, if there is one.
func AddColumn(c catalog.Column, fill string) string {
	if !c.IsGenerated() {
		c.Expression, c.UsesRelation = fill, false
	}
	return "ADD COLUMN " + columns(sqltext.Name{}, catalog.Table{Columns: []catalog.Column{c}}, bare)
}

// ColumnOptions returns the ALTER TABLE actions that give a column its storage and statistics options.
func ColumnOptions(c catalog.Column) []string {
	return columnOptions(catalog.Table{Columns: []catalog.Column{c}})
}

// ShardDefault returns the ALTER TABLE action that gives a shard's column its default.
func ShardDefault(c catalog.Column) string {
	if c.Expression == "" || c.UsesRelation {
		return DropDefault(c.Name)
	}
	return "ALTER " + sqltext.Ident(c.Name) + " SET DEFAULT (" + c.Expression + ")"
}

// DropDefault returns the ALTER TABLE action that drops a column's default.
func DropDefault(column string) string { return "ALTER " + sqltext.Ident(column) + " DROP DEFAULT" }

// Alter returns one ALTER TABLE for all the actions, or nothing if there are none.
func Alter(table sqltext.Name, only bool, actions ...string) []string {
	if only {
		return alterOnly(table, actions)
	}
	return alter(table, actions)
}

// AddIndex gives a table one of def's indexes, as a constraint if it is one. An
// invalid index is a partitioned table's that some partition has yet to get.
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
		statements[index] = "ALTER FOREIGN TABLE " + Route(t, index).String() + " RENAME TO " + sqltext.Ident(name)
	}
	return statements
}

// MoveRoutes follows a table to another schema with its foreign partitions. It takes the group's turn for granted.
func MoveRoutes(from, to topology.Table) []string {
	if from.Partitioned {
		return nil
	}
	var statements []string
	for index := range from.Shards {
		route := Route(to, index)
		statements = append(statements, CreateSchema(route.Schema),
			"ALTER FOREIGN TABLE "+Route(from, index).String()+" SET SCHEMA "+sqltext.Ident(route.Schema),
			"ALTER FOREIGN TABLE "+route.String()+" OPTIONS (SET schema_name "+sqltext.Literal(Shard(to, index).Schema)+")")
	}
	return append(statements, DropRouteSchemas(from)...)
}

// SyncRouteOwners lets a router's foreign partitions follow its owner, where DDL sent straight to it is fenced off.
func SyncRouteOwners(router sqltext.Name) string {
	return "SELECT shardhelm.entrust_routes(" + router.Regclass() + ")"
}
