package ddl

import (
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// CollatedType returns a column's type with its collation, if it has one.
func CollatedType(c catalog.Column) string {
	if c.Collation == "" {
		return c.Type
	}
	return c.Type + " COLLATE " + c.Collation
}

// CastColumn returns the actions that give a column the wanted type. They drop its default, which might not be castable.
func CastColumn(have, want catalog.Column) []string {
	column := sqltext.Ident(want.Name)
	retype := "ALTER " + column + " TYPE " + CollatedType(want)
	if want.IsGenerated() {
		return []string{retype}
	}
	if retype += " USING " + column + "::" + want.Type; have.Expression == "" {
		return []string{retype}
	}
	return []string{DropDefault(want.Name), retype}
}

// DropColumnIdentity returns the action that makes an identity column an ordinary one.
func DropColumnIdentity(column string) string {
	return "ALTER " + sqltext.Ident(column) + " DROP IDENTITY"
}

// RecreateColumn drops a column and adds it again.
func RecreateColumn(table sqltext.Name, c catalog.Column) string {
	c.NotNullName = ""
	return Table.Alter(table, DropColumn(c.Name)+", ADD COLUMN "+ColumnDefinition(c))
}

// AddRouterColumn adds a column to a routing worker's router.
func AddRouterColumn(router sqltext.Name, c catalog.Column) string {
	return Table.Alter(router, "ADD "+ColumnDefinition(c))
}

// DropRouterColumn drops a column of a routing worker's router, with all that depends on it.
func DropRouterColumn(router sqltext.Name, column string) string {
	return Table.Alter(router, Cascade("DROP IF EXISTS "+sqltext.Ident(column)))
}

// RebuildIndex returns REINDEX for one index.
func RebuildIndex(index sqltext.Name) string { return "REINDEX INDEX " + index.String() }

// CreateUnloggedLike creates an unlogged table with another table's columns.
func CreateUnloggedLike(table, like sqltext.Name) string {
	return "CREATE UNLOGGED TABLE " + table.String() + " (LIKE " + like.String() + " INCLUDING GENERATED)"
}
