package ddl

import (
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// DropLeftoverPublication returns the statement that drops a publication which no job uses.
func DropLeftoverPublication(name string) string { return "DROP PUBLICATION " + sqltext.Ident(name) }

// DropLeftoverSchema returns the statement that drops a schema which no job uses, with everything in it.
func DropLeftoverSchema(name string) string { return Cascade("DROP SCHEMA " + sqltext.Ident(name)) }

// DropLeftoverShards returns one statement that drops shards to which no router leads.
func DropLeftoverShards(shards []sqltext.Name) string {
	names := make([]string, len(shards))
	for i, shard := range shards {
		names[i] = shard.String()
	}
	return "DROP TABLE " + strings.Join(names, ", ")
}
