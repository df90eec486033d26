package ddl

import (
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// The statements and ALTER TABLE actions that a plan proposes as fixes. Only an operator runs them.
const (
	FixRowSecurity      = "NO FORCE ROW LEVEL SECURITY, DISABLE ROW LEVEL SECURITY"
	FixUnlogged         = "SET LOGGED"
	FixTypedTable       = "NOT OF"
	FixMissingBtreeGist = "CREATE EXTENSION IF NOT EXISTS btree_gist"
)

// FixGeneratedColumn returns the action that makes a generated column an ordinary one.
func FixGeneratedColumn(column string) string {
	return "ALTER " + sqltext.Ident(column) + " DROP EXPRESSION IF EXISTS"
}

// FixObjectIdentifier returns the action that makes a column store objects' names as text.
func FixObjectIdentifier(column string) string {
	return "ALTER " + sqltext.Ident(column) + " TYPE text"
}

// FixReservedName returns the action that appends an underscore to a column's name.
func FixReservedName(column string) string {
	return "RENAME COLUMN " + sqltext.Ident(column) + " TO " + sqltext.Ident(column+"_")
}

// FixDeferred returns the action that makes a constraint not deferrable.
func FixDeferred(constraint string) string {
	return "ALTER CONSTRAINT " + sqltext.Ident(constraint) + " NOT DEFERRABLE"
}

// FixForeignPartition returns the action that detaches a partition.
func FixForeignPartition(partition sqltext.Name) string {
	return "DETACH PARTITION " + partition.String()
}

// FixInheritance ends the inheritance between two tables, whose names are already quoted.
func FixInheritance(child, parent string) string {
	return "ALTER TABLE " + child + " NO INHERIT " + parent
}

// FixDependent drops an object whose identity is as pg_identify_object prints it.
func FixDependent(kind Kind, identity string) string {
	return "DROP " + string(kind) + " IF EXISTS " + identity
}

// FixPublication takes a table out of a publication.
func FixPublication(publication string, table sqltext.Name) string {
	return "ALTER PUBLICATION " + sqltext.Ident(publication) + " DROP TABLE ONLY " + table.String()
}

// FixOwnership lets a role act as the owner of a table. From PostgreSQL 16 on, that takes two options.
func FixOwnership(owner, role string, withOptions bool) string {
	grant := "GRANT " + sqltext.Ident(owner) + " TO " + sqltext.Ident(role)
	if withOptions {
		grant += " WITH INHERIT TRUE, SET TRUE"
	}
	return grant
}
