package ddl

import (
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// DropMetadataSchema drops Shardhelm's own schema from a database that leaves the cluster.
const DropMetadataSchema = "DROP SCHEMA IF EXISTS shardhelm CASCADE"

func grantTo(role, what string) string { return "GRANT " + what + " TO " + sqltext.Ident(role) }

// CreateLinkRole creates the role as which routers sign in to a node, unless it exists, and gives it its privileges.
func CreateLinkRole(node topology.NodeID, database, role, console string, exists bool) []string {
	privilege := "INSERT ON shardhelm.copy_changes"
	if node == topology.CoordinatorID {
		privilege = "INSERT, SELECT ON shardhelm.draws"
	}
	statements := []string{
		// As a member of the role, the console can see what the links' sessions are doing.
		GrantMembership(role, console),
		grantTo(role, "CONNECT ON DATABASE "+sqltext.Ident(database)),
		grantTo(role, "USAGE ON SCHEMA shardhelm"),
		grantTo(role, "SELECT ON shardhelm.identity"),
		grantTo(role, privilege),
	}
	if exists {
		return statements
	}
	return append([]string{"CREATE ROLE " + sqltext.Ident(role)}, statements...)
}

// CreateInterimRole creates a role whose sessions act as another's.
func CreateInterimRole(role, actsAs, console string) []string {
	return []string{
		"CREATE ROLE " + sqltext.Ident(role), GrantMembership(actsAs, role), GrantMembership(role, console),
		"ALTER ROLE " + sqltext.Ident(role) + " SET role = " + sqltext.Literal(actsAs),
	}
}

// AllowLogin lets a role sign in with a password, which may be given as its verifier.
func AllowLogin(role, password string) string {
	return "ALTER ROLE " + sqltext.Ident(role) + " LOGIN PASSWORD " + sqltext.Literal(password)
}

// ForbidLogin keeps a role from signing in.
func ForbidLogin(role string) string {
	return "ALTER ROLE " + sqltext.Ident(role) + " NOLOGIN PASSWORD NULL"
}

// AllowRestorePoints lets a role make restore points.
func AllowRestorePoints(role string) string {
	return grantTo(role, "EXECUTE ON FUNCTION pg_create_restore_point(text)")
}

// DropRole drops a role with its grants.
func DropRole(role string) []string {
	return []string{"DROP OWNED BY " + sqltext.Ident(role), "DROP ROLE " + sqltext.Ident(role)}
}

// GrantTableUse gives a role privileges on a table, and lets it look into the table's schema.
func GrantTableUse(table sqltext.Name, privileges []string, role string) []string {
	return []string{grantTo(role, "USAGE ON SCHEMA "+sqltext.Ident(table.Schema)), grantTo(role, strings.Join(privileges, ", ")+" ON "+table.String())}
}

// CreateLoginRole creates a role that may sign in.
func CreateLoginRole(role string) string { return "CREATE ROLE " + sqltext.Ident(role) + " LOGIN" }

// AllowCreateRole lets a role create others.
func AllowCreateRole(role string) string { return "ALTER ROLE " + sqltext.Ident(role) + " CREATEROLE" }

// AllowCreateSchema lets a role create schemas in a database.
func AllowCreateSchema(database, role string) string {
	return grantTo(role, "CREATE ON DATABASE "+sqltext.Ident(database))
}

// AllowCreateIn lets a role create objects in a schema.
func AllowCreateIn(schema, role string) string {
	return grantTo(role, "CREATE ON SCHEMA "+sqltext.Ident(schema))
}

// AllowWrapper lets a role use postgres_fdw, and first installs that if asked to.
func AllowWrapper(role string, install bool) string {
	grant := grantTo(role, "USAGE ON FOREIGN DATA WRAPPER postgres_fdw")
	if install {
		return "CREATE EXTENSION postgres_fdw;\n" + grant
	}
	return grant
}
