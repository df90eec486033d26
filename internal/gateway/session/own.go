package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// ownName is the name of the gateway's own statement and portal on a client's session. The unnamed ones are the client's.
const ownName = "shardhelm_gateway"

// arguments are the parameters of a statement. Its zero value has none.
type arguments struct {
	types   []uint32
	formats []int16
	values  [][]byte
	// results holds the formats of its columns.
	results []int16
}

// parseOwn prepares a statement under a name of the gateway's, and returns the reply to that.
func (s *Session) parseOwn(name, sql string, types []uint32) *reply {
	s.closeOwn(wire.OfStatement, name) // an error may have left one
	return s.send(wire.Parse, &pgproto3.Parse{Name: name, Query: s.encodeText(sql), ParameterOIDs: types})
}

func (s *Session) closeOwn(object byte, name string) {
	s.send(wire.Close, &pgproto3.Close{ObjectType: object, Name: name})
}

// describeOwn has the coordinator check a statement and lock its relations, without running it.
// The reply has its parameters and columns once the session is drained.
func (s *Session) describeOwn(sql string, types []uint32, editError func(*wire.Error)) *reply {
	parsed := s.parseOwn(ownName, sql, types)
	// The statement that then runs gives the same notices.
	parsed.editError, parsed.editNotice = editError, func(*pgproto3.NoticeResponse) bool { return false }
	described := s.send(wire.Describe, &pgproto3.Describe{ObjectType: wire.OfStatement, Name: ownName})
	s.closeOwn(wire.OfStatement, ownName)
	return described
}

// call sends a statement of the gateway's own, within the client's transaction. The reply has its row once the session is drained.
func (s *Session) call(sql string, with arguments) *reply {
	s.closeOwn(wire.OfPortal, ownName)
	parsed := s.parseOwn(ownName, sql, with.types)
	bound := s.send(wire.Bind, &pgproto3.Bind{
		DestinationPortal: ownName, PreparedStatement: ownName, ParameterFormatCodes: with.formats, Parameters: with.values, ResultFormatCodes: with.results,
	})
	s.closeOwn(wire.OfStatement, ownName)
	executed := s.send(wire.Execute, &pgproto3.Execute{Portal: ownName})
	s.closeOwn(wire.OfPortal, ownName)
	parsed.editError, bound.editError, executed.editError = hideOwnContext, hideOwnContext, hideOwnContext
	executed.editNotice = func(notice *pgproto3.NoticeResponse) bool {
		notice.Where = withoutOwnContext(notice.Where)
		return true
	}
	return executed
}

// hideOwnContext takes out of an error what points into SQL that the client has not sent.
func hideOwnContext(e *wire.Error) { e.Position, e.Where = 0, withoutOwnContext(e.Where) }

func withoutOwnContext(where string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(where, "\n"), func(line string) bool {
		return strings.Contains(line, "shardhelm") || strings.Contains(line, "fire_deferred")
	}), "\n")
}

// scanJSON decodes one column of an own statement's row. NULL leaves the target as it is.
func scanJSON[T any](s *Session, r *reply, column int, target *T) error {
	if column >= len(r.row) {
		return errors.New("the coordinator has answered the gateway with too few columns")
	}
	if r.row[column] == nil {
		return nil
	}
	if err := json.Unmarshal([]byte(s.decodeText(string(r.row[column]))), target); err != nil {
		return fmt.Errorf("read the coordinator's answer to the gateway: %w", err)
	}
	return nil
}

// text returns the first column of an own statement's row.
func (r *reply) text() string {
	if len(r.row) == 0 {
		return ""
	}
	return string(r.row[0])
}

// runOwn runs a statement that controls the transaction, and learns the state that it leaves.
func (s *Session) runOwn(sql string) error {
	s.sendOwnControl(sql)
	return s.drain()
}

func (s *Session) sendOwnControl(sql string) {
	s.call(sql, arguments{})
	s.sendSync()
}

// refuse fails the client's transaction as any error does, and returns the refusal.
func (s *Session) refuse(refusal *wire.Error) error {
	refusal.Message, refusal.Hint = s.encodeText(refusal.Message), s.encodeText(refusal.Hint)
	return s.fail(refusal)
}

// fail does so with an error that is in the client's encoding already.
func (s *Session) fail(failure *wire.Error) error {
	if s.untold.direct = false; !s.inTransaction() {
		return failure
	}
	s.call("SELECT shardhelm_gateway.refuse("+sqltext.Literal(s.decodeText(failure.Message))+")", arguments{}).editError = func(e *wire.Error) { *e = *failure }
	return s.drain()
}

func notSupported(refusal *script.RefusalError) *wire.Error {
	return wire.Errorf(pgerrcode.FeatureNotSupported, "%s", refusal.Message).WithHint(refusal.Hint)
}
