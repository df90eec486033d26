package ddl

import "github.com/shardhelm/shardhelm/internal/sql/sqltext"

// This file holds builders for single statements and actions. An action is one of the clauses that Alter joins.

// Kind is a kind of object, as ALTER, DROP and COMMENT name it.
type Kind string

// The kinds of relation.
const (
	Table        Kind = "TABLE"
	ForeignTable Kind = "FOREIGN TABLE"
	Index        Kind = "INDEX"
	Sequence     Kind = "SEQUENCE"
	View         Kind = "VIEW"
)

// Alter returns ALTER with one action.
func (k Kind) Alter(name sqltext.Name, action string) string {
	return "ALTER " + string(k) + " " + name.String() + " " + action
}

// Rename returns ALTER ... RENAME TO.
func (k Kind) Rename(name sqltext.Name, to string) string {
	return k.Alter(name, "RENAME TO "+sqltext.Ident(to))
}

// SetSchema returns ALTER ... SET SCHEMA.
func (k Kind) SetSchema(name sqltext.Name, schema string) string {
	return k.Alter(name, "SET SCHEMA "+sqltext.Ident(schema))
}

// SetOwner returns ALTER ... OWNER TO.
func (k Kind) SetOwner(name sqltext.Name, role string) string {
	return k.Alter(name, "OWNER TO "+sqltext.Ident(role))
}

// Drop returns DROP.
func (k Kind) Drop(name sqltext.Name) string { return "DROP " + string(k) + " " + name.String() }

// DropIfExists returns DROP ... IF EXISTS.
func (k Kind) DropIfExists(name sqltext.Name) string {
	return "DROP " + string(k) + " IF EXISTS " + name.String()
}

// Cascade adds CASCADE to a statement or an action that drops something.
func Cascade(drop string) string { return drop + " CASCADE" }

// DropIndexConcurrently drops an index, if it exists, without blocking its table.
func DropIndexConcurrently(index sqltext.Name) string {
	return "DROP INDEX CONCURRENTLY IF EXISTS " + index.String()
}

// DropTrigger drops a trigger.
func DropTrigger(table sqltext.Name, trigger string) string {
	return "DROP TRIGGER " + sqltext.Ident(trigger) + " ON " + table.String()
}

// DropColumn returns the action that drops a column.
func DropColumn(column string) string { return "DROP COLUMN " + sqltext.Ident(column) }

// SetDefault returns the action that gives a column a default, or drops it if the expression is empty.
func SetDefault(column, expression string) string {
	if expression == "" {
		return DropDefault(column)
	}
	return "ALTER " + sqltext.Ident(column) + " SET DEFAULT (" + expression + ")"
}

// SetNotNull returns the action that sets or drops NOT NULL.
func SetNotNull(column string, notNull bool) string {
	if notNull {
		return "ALTER " + sqltext.Ident(column) + " SET NOT NULL"
	}
	return "ALTER " + sqltext.Ident(column) + " DROP NOT NULL"
}

// DropConstraint returns the action that drops a constraint.
func DropConstraint(name string) string { return "DROP CONSTRAINT " + sqltext.Ident(name) }

// DropConstraintIfExists is DropConstraint for one that may be gone.
func DropConstraintIfExists(name string) string {
	return "DROP CONSTRAINT IF EXISTS " + sqltext.Ident(name)
}

// ValidateConstraint returns the action that validates a constraint.
func ValidateConstraint(name string) string { return "VALIDATE CONSTRAINT " + sqltext.Ident(name) }

// DropTableTriggerIfExists is DropTrigger for a trigger that may be gone.
func DropTableTriggerIfExists(table sqltext.Name, trigger string) string {
	return "DROP TRIGGER IF EXISTS " + sqltext.Ident(trigger) + " ON " + table.String()
}

// GrantSchemaPrivileges grants a role some privileges on a schema, such as "USAGE, CREATE".
func GrantSchemaPrivileges(privileges, schema, role string) string {
	return "GRANT " + privileges + " ON SCHEMA " + sqltext.Ident(schema) + " TO " + sqltext.Ident(role)
}

// MakeIdentityAlways returns the action that makes an identity column refuse explicit values.
func MakeIdentityAlways(column string) string {
	return "ALTER " + sqltext.Ident(column) + " SET GENERATED ALWAYS"
}

// CreateLikeWithIndexes creates an empty table with another's columns and indexes.
func CreateLikeWithIndexes(table, like sqltext.Name) string {
	return "CREATE TABLE " + table.String() + " (LIKE " + like.String() + " INCLUDING INDEXES)"
}
