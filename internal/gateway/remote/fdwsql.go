package remote

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// This file reads and changes the SQL that postgres_fdw writes, whose form is fixed. Its constants are never at the end, nor in an INSERT.

// Upsert is the clause that takes the marker's place in the inserts on one table's shards. Its text is in the database's encoding.
type Upsert struct {
	Shards []ShardName
	Alias  string
	Clause string
}

// ShardName names all shards of one table.
type ShardName struct {
	Group  int32  `json:"group"`
	Schema int32  `json:"schema"`
	Name   string `json:"name"`
}

func lastWord(sql string) string { return sql[strings.LastIndexByte(sql, ' ')+1:] }

// savepointDepth reads the name with which a statement ends. postgres_fdw calls its savepoints s2, s3 and so on, by their depth.
func savepointDepth(sql string) int {
	depth, _ := strconv.Atoi(strings.TrimPrefix(lastWord(sql), "s")) // any other name gives 0, which sets nothing
	return depth
}

// declaredCursor returns the name of the cursor that a statement declares, or "".
func declaredCursor(sql string) string {
	rest, declares := strings.CutPrefix(sql, "DECLARE ")
	if name, _, _ := strings.Cut(rest, " "); declares {
		return name
	}
	return ""
}

var lockingClause = regexp.MustCompile(` FOR (UPDATE|SHARE)( OF r\d+)?$`)

// cutLocks splits a query before its locking clauses.
func cutLocks(sql string) (query, locks string) {
	// Only the end is searched, since a query can be very long.
	const longestClause = 32
	query = sql
	for {
		clause := lockingClause.FindString(query[max(0, len(query)-longestClause):])
		if clause == "" {
			return query, sql[len(query):]
		}
		query = query[:len(query)-len(clause)]
	}
}

// writes reports whether a statement writes or locks rows.
func writes(sql string) bool {
	verb, _, _ := strings.Cut(sql, " ")
	_, locks := cutLocks(sql)
	return locks != "" || slices.Contains([]string{"INSERT", "UPDATE", "DELETE", "TRUNCATE"}, verb)
}

// restoreLocks weakens a query's row locks to what the client's statement would take on a plain table.
// postgres_fdw knows only FOR UPDATE and FOR SHARE.
func restoreLocks(sql string, s Statement) string {
	query, locks := cutLocks(sql)
	if locks == "" || s.LockOn == nil {
		return sql
	}
	shard, isShard := parseShard(firstName(strings.TrimPrefix(query[max(0, indexUnquoted(query, " FROM ")):], " FROM ")))
	if !isShard {
		return sql // a join
	}
	switch s.LockOn(shard.Name) {
	case script.ForNoKeyUpdate:
		// An UPDATE of a key or a DELETE takes the stronger lock by itself.
		return query + strings.Replace(locks, "FOR UPDATE", "FOR NO KEY UPDATE", 1)
	case script.ForKeyShare:
		return query + strings.Replace(locks, "FOR SHARE", "FOR KEY SHARE", 1)
	default:
		return sql
	}
}

// firstName returns the qualified name with which some SQL starts.
func firstName(sql string) string {
	if end := indexUnquoted(sql, " "); end >= 0 {
		return sql[:end]
	}
	return sql
}

// parseShard reads a table's qualified name.
func parseShard(name string) (shard ShardName, isShard bool) {
	schema, table, _ := strings.Cut(name, ".")
	if unquoted, quoted := strings.CutPrefix(table, `"`); quoted {
		table = strings.ReplaceAll(strings.TrimSuffix(unquoted, `"`), `""`, `"`)
	}
	group, _, schemaID, isShard := ddl.ParseShardSchema(schema)
	return ShardName{Group: group, Schema: schemaID, Name: table}, isShard
}

// restoreUpsert puts the client's clause in the place of the marker, if the statement is an insert on a shard of an upsert's target.
func restoreUpsert(sql string, upserts []Upsert) (restored string, isUpsert bool) {
	const verb = "INSERT INTO "
	if len(upserts) == 0 || !strings.HasPrefix(sql, verb) {
		return sql, false
	}
	columns, marker := indexUnquoted(sql, "("), indexUnquoted(sql, script.UpsertMarker)
	if columns < 0 || marker < columns {
		return sql, false
	}
	shard, isShard := parseShard(sql[len(verb):columns])
	for _, u := range upserts {
		if isShard && slices.Contains(u.Shards, shard) {
			return sql[:columns] + " AS " + sqltext.Ident(u.Alias) + " " + sql[columns:marker] + u.Clause + sql[marker+len(script.UpsertMarker):], true
		}
	}
	return sql, false
}

// indexUnquoted is strings.Index, but does not look inside quoted names.
func indexUnquoted(sql, wanted string) int {
	quoted := false
	for i := range len(sql) {
		if sql[i] == '"' {
			quoted = !quoted
		} else if !quoted && strings.HasPrefix(sql[i:], wanted) {
			return i
		}
	}
	return -1
}
