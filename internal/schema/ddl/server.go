package ddl

import "github.com/shardhelm/shardhelm/internal/sql/sqltext"

// AlterSystem returns the statement that changes a server's setting. The value is SQL.
func AlterSystem(setting, value string) string { return "ALTER SYSTEM SET " + setting + " = " + value }

// AllowReplication returns the statement that lets a role open replication connections.
func AllowReplication(role string) string {
	return "ALTER ROLE " + sqltext.Ident(role) + " REPLICATION"
}

// GrantMembership returns the statement that makes one role a member of another.
func GrantMembership(role, member string) string {
	return "GRANT " + sqltext.Ident(role) + " TO " + sqltext.Ident(member)
}

// GrantDirectAccess returns the statements that let a role read and write a shard without going through a router.
func GrantDirectAccess(shard sqltext.Name, role string) []string {
	return []string{
		"GRANT USAGE ON SCHEMA " + sqltext.Ident(shard.Schema) + " TO " + sqltext.Ident(role),
		"GRANT SELECT, INSERT, UPDATE, DELETE ON " + shard.String() + " TO " + sqltext.Ident(role),
	}
}

// RecreateDatabase returns the statements that create an empty database, after dropping any that has its name.
func RecreateDatabase(name string) []string {
	return []string{"DROP DATABASE IF EXISTS " + sqltext.Ident(name) + " (FORCE)", "CREATE DATABASE " + sqltext.Ident(name)}
}

// RenameDatabase returns the statement that renames a database.
func RenameDatabase(name, to string) string {
	return "ALTER DATABASE " + sqltext.Ident(name) + " RENAME TO " + sqltext.Ident(to)
}
