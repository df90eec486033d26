// Package ddl builds the text of DDL statements. Above all, it turns a table's definition into the SQL for its template, its router and its
// shards. It touches no database.
package ddl

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// HashCheck names the constraint that keeps every row on its own shard.
const HashCheck = "shardhelm_hash"

// IsHiddenSchema reports whether a schema is one of Shardhelm's own.
func IsHiddenSchema(schema string) bool {
	return schema == "shardhelm" || strings.HasPrefix(schema, "shardhelm_")
}

// TemplateSchema names the schema that holds the templates of one application schema.
func TemplateSchema(schemaID int32) string { return fmt.Sprintf("shardhelm_template_%d", schemaID) }

// Template names a table's template.
func Template(t topology.Table) sqltext.Name {
	return sqltext.Name{Schema: TemplateSchema(t.SchemaID), Name: t.Name.Name}
}

// ShardPrefix starts the name of every schema that holds a group's shards.
func ShardPrefix(groupID int32) string { return "shardhelm_shard_" + strconv.Itoa(int(groupID)) + "_" }

// Shard names one shard of a table. A reference table's copies have the table's own name.
func Shard(t topology.Table, index int) sqltext.Name {
	if t.Reference() {
		return t.Name
	}
	return sqltext.Name{Schema: ShardPrefix(t.GroupID) + strconv.Itoa(index) + "_" + strconv.Itoa(int(t.SchemaID)), Name: t.Name.Name}
}

// ParseShardSchema is the inverse of Shard's choice of schema.
func ParseShardSchema(schema string) (groupID int32, index int, schemaID int32, ok bool) {
	_, err := fmt.Sscanf(schema, "shardhelm_shard_%d_%d_%d", &groupID, &index, &schemaID)
	return groupID, index, schemaID, err == nil
}

// Route names the foreign partition through which a router reaches one shard.
// It has the table's own name, which is what a trigger sees in TG_TABLE_NAME.
func Route(t topology.Table, index int) sqltext.Name {
	return sqltext.Name{Schema: fmt.Sprintf("shardhelm_route_%d_%d_%d", t.GroupID, index, t.SchemaID), Name: t.Name.Name}
}

// OldSchema names the schema in which a table from before cutover is kept.
func OldSchema(t topology.Table) string { return fmt.Sprintf("shardhelm_old_%d", t.ID) }

// GroupLock names the advisory lock that a transaction takes, on each node, before it creates or drops the schemas of a group.
func GroupLock(groupID int32) string { return fmt.Sprintf("schemas of group %d", groupID) }

// CreateSchema creates a hidden schema if it is missing.
func CreateSchema(schema string) string {
	return "CREATE SCHEMA IF NOT EXISTS " + sqltext.Ident(schema)
}

// DropSchemaIfEmpty drops a hidden schema that nothing is left in.
func DropSchemaIfEmpty(schema string) string {
	return "SELECT shardhelm.drop_schema_if_empty(" + sqltext.Literal(schema) + ")"
}

var hiddenQualifier = regexp.MustCompile(`\bshardhelm_(template|shard)(_\d+)+\.`)

// WithoutHiddenSchemas takes the schemas of templates and shards out of a message.
func WithoutHiddenSchemas(message string) string {
	return hiddenQualifier.ReplaceAllString(message, "")
}
