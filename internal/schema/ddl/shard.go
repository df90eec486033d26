package ddl

import (
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// CreateShard creates an empty shard with def's columns, and lets the link use it.
// It takes the group's turn for granted.
func CreateShard(t topology.Table, def catalog.Table, index int, linkRole string) []string {
	shard := Shard(t, index)
	var statements []string
	if !t.Reference() {
		statements = OpenShardSchema(t, index, linkRole)
	}
	statements = append(statements, createTable(shard, def, bare)...)
	return append(statements, "GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON "+shard.String()+" TO "+sqltext.Ident(linkRole))
}

// OpenShardSchema creates the schema of one shard if it is missing, and lets the link look into it.
func OpenShardSchema(t topology.Table, index int, linkRole string) []string {
	schema := Shard(t, index).Schema
	return []string{CreateSchema(schema), "GRANT USAGE ON SCHEMA " + sqltext.Ident(schema) + " TO " + sqltext.Ident(linkRole)}
}

// AddHashCheck keeps a shard, and its partitions, from taking another's rows. Checking
// each row as it is copied costs less than reading them all again afterwards.
func AddHashCheck(t topology.Table, index int) string {
	return "ALTER TABLE " + Shard(t, index).String() + " ADD CONSTRAINT " + HashCheck + " CHECK (" + HashCondition(t, index) + ")"
}

// HashCondition is true of the rows that belong on one shard.
func HashCondition(t topology.Table, index int) string {
	return fmt.Sprintf("%s = %d", t.KeyType.Expression(sqltext.Ident(t.Key), t.Shards), index)
}

// DropShard drops a shard, foreign keys onto it, and its schema if that is left empty.
// It takes the group's turn for granted.
func DropShard(t topology.Table, index int) []string {
	shard := Shard(t, index)
	statements := []string{"DROP TABLE IF EXISTS " + shard.String() + " CASCADE"}
	if t.Reference() {
		return statements
	}
	return append(statements, DropSchemaIfEmpty(shard.Schema))
}

// Guard makes a shard refuse snapshots that do not see the named marker.
func Guard(shard sqltext.Name, marker string) string {
	return "SELECT shardhelm.guard(" + shard.Regclass() + ", " + sqltext.Literal(marker) + ")"
}

// GuardNow makes a shard refuse snapshots that do not see the calling transaction.
func GuardNow(shard sqltext.Name) string {
	return "SELECT shardhelm.guard_now(" + shard.Regclass() + ")"
}

// GuardByIndex guards an application's own table, on which a policy would stop
// COPY FROM and miss the owner. The index holds no row. A session evaluates its
// predicate when it first uses the table, and only that use can have too old a snapshot.
func GuardByIndex(table sqltext.Name, index, marker string) string {
	return "CREATE INDEX " + sqltext.Ident(index) + " ON " + table.String() + " ((true)) WHERE NOT shardhelm.fresh(" + sqltext.Literal(marker) + ")"
}
