package ddl

import (
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// CreateShard creates an empty shard with def's columns, and lets the link use it. The caller must hold the group's advisory lock.
func CreateShard(t topology.Table, def catalog.Table, index int, linkRole string) []string {
	shard := Shard(t, index)
	var statements []string
	if !t.Reference() {
		statements = OpenShardSchema(t, index, linkRole)
	}
	statements = append(statements, createTable(shard, def, shardForm)...)
	return append(statements, "GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON "+shard.String()+" TO "+sqltext.Ident(linkRole))
}

// OpenShardSchema creates the schema of one shard if it is missing, and grants the link's role USAGE on it.
func OpenShardSchema(t topology.Table, index int, linkRole string) []string {
	schema := Shard(t, index).Schema
	return []string{CreateSchema(schema), GrantSchemaPrivileges("USAGE", schema, linkRole)}
}

// AddHashCheck keeps a shard, and its partitions, from taking another's rows. Checking
// each row as it is copied costs less than reading them all again afterwards.
func AddHashCheck(t topology.Table, index int) string {
	return Table.Alter(Shard(t, index), AddConstraint(CheckConstraintOf(HashCheck, HashCondition(t, index))))
}

// HashCondition is true of the rows that belong on one shard.
func HashCondition(t topology.Table, index int) string {
	return fmt.Sprintf("%s = %d", t.KeyType.Expression(sqltext.Ident(t.Key), t.Shards), index)
}

// DropShard drops a shard, foreign keys onto it, and its schema if that is left empty. The caller must hold the group's advisory lock.
func DropShard(t topology.Table, index int) []string { return dropShardNamed(t, Shard(t, index)) }

func dropShardNamed(t topology.Table, shard sqltext.Name) []string {
	statements := []string{Cascade(Table.DropIfExists(shard))}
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

// GuardByIndex guards an application's own table with an empty partial index, because a policy would stop COPY FROM and would not apply to the
// owner. A session evaluates the predicate when it first uses the table, and only that use can have too old a snapshot.
func GuardByIndex(table sqltext.Name, index, marker string) string {
	return "CREATE INDEX " + sqltext.Ident(index) + " ON " + table.String() + " ((true)) WHERE NOT shardhelm.fresh(" + sqltext.Literal(marker) + ")"
}
