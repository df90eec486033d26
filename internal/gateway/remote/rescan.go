package remote

import (
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// rescans keeps an UPDATE from changing a row twice. When its target is the inner side of a nested loop, postgres_fdw
// declares that cursor again for each outer row, and the new cursor sees the rows that the statement has updated.
type rescans struct {
	// updated holds, for each shard, the former ctid of each row that the present statement has updated by that.
	updated map[string][]string
	// declaredAt holds, for each of its locking cursors, how many those were when it was first declared.
	declaredAt map[string]int
	serial     uint64
}

// updatedShard returns the shard of an UPDATE by ctid, or "".
func updatedShard(sql string) string {
	if rest, updates := strings.CutPrefix(sql, "UPDATE "); updates && indexUnquoted(rest, " WHERE ctid = $1") > 0 {
		return firstName(rest)
	}
	return ""
}

func (s *rescans) during(statement Statement) *rescans {
	if s.serial != statement.serial || s.updated == nil {
		*s = rescans{updated: map[string][]string{}, declaredAt: map[string]int{}, serial: statement.serial}
	}
	return s
}

// noteUpdate is given the Bind of an UPDATE by ctid.
func (s *rescans) noteUpdate(shard string, bind []byte) {
	var message pgproto3.Bind
	if message.Decode(bind) == nil && len(message.Parameters) > 0 {
		s.updated[shard] = append(s.updated[shard], `"`+string(message.Parameters[0])+`"`)
	}
}

// hideUpdates makes a locking cursor that is declared again skip the rows that have been updated since its first time, as PostgreSQL does.
func (s *rescans) hideUpdates(sql string) string {
	const from = " FROM "
	cursor, at := declaredCursor(sql), indexUnquoted(sql, from)+len(from)
	if cursor == "" || at < len(from) {
		return sql
	}
	shard := firstName(sql[at:])
	before, again := s.declaredAt[cursor]
	if !again {
		s.declaredAt[cursor] = len(s.updated[shard])
	}
	if !again || before == len(s.updated[shard]) {
		return sql
	}
	return sql[:at] + "(SELECT *, ctid FROM " + shard + " WHERE ctid NOT IN (SELECT currtid2(" + sqltext.Literal(shard) + ", former) FROM unnest(" +
		sqltext.Literal("{"+strings.Join(s.updated[shard][before:], ",")+"}") + "::tid[]) former)) unchanged" + sql[at+len(shard):]
}
