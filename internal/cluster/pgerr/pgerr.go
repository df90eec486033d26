// Package pgerr classifies errors from PostgreSQL and its driver, and formats them for an operator.
package pgerr

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrUnresponsive marks a node that neither answers nor closes its connections.
var ErrUnresponsive = errors.New("it does not answer")

// ErrReaddressed marks a connection that was opened by a URL which the node no longer has.
var ErrReaddressed = errors.New("it has a new URL")

// NodeError is an error with the place where it happened.
type NodeError struct {
	Node string
	// Place says where on the node it happened, as in "shard 17 of public.orders". It may be empty.
	Place string
	Err   error
}

func (e *NodeError) Error() string {
	if e.Place == "" {
		return e.Node + ": " + Describe(e.Err)
	}
	return e.Node + ", " + e.Place + ": " + Describe(e.Err)
}

func (e *NodeError) Unwrap() error { return e.Err }

// Describe formats an error on one line for an operator, with PostgreSQL's message, code, detail and hint.
func Describe(err error) string {
	text := err.Error()
	connect, failed := errors.AsType[*pgconn.ConnectError](err)
	if dial, ok := errors.AsType[*net.OpError](err); failed && ok && dial.Op == "dial" && Code(err) == "" {
		text = strings.Replace(text, connect.Error(), describeDial(dial), 1)
	}
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok {
		sentences := []string{fmt.Sprintf("%s (%s)", pg.Message, pg.Code)}
		for _, more := range []string{pg.Detail, pg.Hint} {
			if more != "" {
				sentences = append(sentences, strings.TrimSuffix(more, "."))
			}
		}
		text = strings.Replace(text, pg.Error(), strings.Join(sentences, ". "), 1)
	}
	return strings.Join(strings.Fields(text), " ")
}

// describeDial returns the cause and the address of a failed dial. The driver's own text names the address three times.
func describeDial(dial *net.OpError) string {
	cause := dial.Err
	if call, ok := errors.AsType[*os.SyscallError](cause); ok {
		cause = call.Err
	}
	if dial.Addr == nil {
		return cause.Error()
	}
	return fmt.Sprintf("%s at %s", cause, dial.Addr)
}

// Code returns an error's SQLSTATE, or "".
func Code(err error) string {
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pg.Code
	}
	return ""
}

// HasCode reports whether an error has one of the SQLSTATEs.
func HasCode(err error, codes ...string) bool { return slices.Contains(codes, Code(err)) }

// IsBadValue reports whether PostgreSQL has rejected a value that it was sent, such as text that its encoding cannot hold.
func IsBadValue(err error) bool {
	return pgerrcode.IsDataException(Code(err)) || pgerrcode.IsProgramLimitExceeded(Code(err))
}

// IsNoRows reports whether a query for one row found none.
func IsNoRows(err error) bool { return errors.Is(err, pgx.ErrNoRows) }

// IsUnreachable reports whether an error means that a node could not be reached or
// dropped the connection, so that the same work may succeed later.
func IsUnreachable(err error) bool {
	if code := Code(err); code != "" {
		return pgerrcode.IsConnectionException(code) && code != pgerrcode.ProtocolViolation ||
			HasCode(err, pgerrcode.AdminShutdown, pgerrcode.CrashShutdown, pgerrcode.CannotConnectNow,
				pgerrcode.TooManyConnections, pgerrcode.IdleInTransactionSessionTimeout, pgerrcode.IdleSessionTimeout)
	}
	_, network := errors.AsType[net.Error](err)
	_, connect := errors.AsType[*pgconn.ConnectError](err)
	return network || connect || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, ErrUnresponsive) || errors.Is(err, ErrReaddressed) || errors.Is(err, context.DeadlineExceeded)
}
