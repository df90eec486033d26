package ddl

import (
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// InstallWrapper installs postgres_fdw, unless the database has it in some schema already.
const InstallWrapper = "CREATE EXTENSION IF NOT EXISTS postgres_fdw SCHEMA shardhelm"

// serverOptions turns "name=value" entries into an OPTIONS clause. The verb is ADD, SET or empty.
func serverOptions(verb string, entries []string) string {
	options := make([]string, len(entries))
	for i, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		options[i] = verb + " " + sqltext.Ident(name) + " " + sqltext.Literal(value)
	}
	return "OPTIONS (" + strings.TrimSpace(strings.Join(options, ",")) + ")"
}

// CreateLink creates a foreign server with one user mapping for all roles. With a mapping for each, a
// view or a SECURITY DEFINER function would open a second remote transaction and miss its caller's writes.
func CreateLink(server string, options, credentials []string) []string {
	return []string{
		"CREATE SERVER " + server + " FOREIGN DATA WRAPPER postgres_fdw " + serverOptions("", options),
		"CREATE USER MAPPING FOR PUBLIC SERVER " + server + " " + serverOptions("", credentials),
	}
}

// AlterServer adds or sets, as the verb says, "name=value" options of a foreign server.
func AlterServer(server, verb string, options ...string) string {
	return "ALTER SERVER " + server + " " + serverOptions(verb, options)
}

// TouchServer alters a foreign server to no effect, except that each session closes its connection once its transaction ends.
func TouchServer(server string) string { return "ALTER SERVER " + server + " VERSION NULL" }

// DropServerOption removes one option of a foreign server.
func DropServerOption(server, option string) string {
	return "ALTER SERVER " + server + " OPTIONS (DROP " + sqltext.Ident(option) + ")"
}

// AlterUserMapping is AlterServer for the server's user mapping.
func AlterUserMapping(server, verb string, options ...string) string {
	return "ALTER USER MAPPING FOR PUBLIC SERVER " + server + " " + serverOptions(verb, options)
}

// DropLink drops a foreign server with its user mapping and its foreign tables.
func DropLink(server string) string { return "DROP SERVER IF EXISTS " + server + " CASCADE" }

// CreateLinkProbe creates the foreign table that reads a node's identity through its link.
func CreateLinkProbe(id topology.NodeID) string {
	return fmt.Sprintf("CREATE FOREIGN TABLE IF NOT EXISTS %s (cluster_id text, node_id integer) SERVER %s OPTIONS (schema_name 'shardhelm', table_name 'identity')",
		topology.LinkProbe(id), topology.LinkServer(id))
}

// CreateCopyLink creates the foreign table through which changes to reference tables reach a worker.
func CreateCopyLink(id topology.NodeID) string {
	return fmt.Sprintf("CREATE FOREIGN TABLE shardhelm.copy_link_%d (rel text, former text, latter text) SERVER %s "+
		"OPTIONS (schema_name 'shardhelm', table_name 'copy_changes')", id, topology.LinkServer(id))
}

// CreateDrawLink creates the foreign table through which a routing worker takes values from the coordinator's sequences.
func CreateDrawLink() string {
	return "CREATE FOREIGN TABLE IF NOT EXISTS shardhelm.draw_link (name text, value bigint) SERVER " +
		topology.LinkServer(topology.CoordinatorID) + " OPTIONS (table_name 'draws')"
}

// CreateInterimTable creates a foreign table that leads to the table of the same name on the coordinator.
func CreateInterimTable(name sqltext.Name, def catalog.Table) []string {
	return def.WithSearchPath(fmt.Sprintf("CREATE FOREIGN TABLE %s (%s) SERVER %s", name, ColumnList(def), topology.LinkServer(topology.CoordinatorID)))
}

// LockInterimTable locks a table exclusively. It stands in for LOCK, which does not accept a foreign table.
func LockInterimTable(name sqltext.Name) string { return Table.Alter(name, "OWNER TO CURRENT_USER") }
