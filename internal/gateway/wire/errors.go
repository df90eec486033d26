package wire

import (
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
)

// goodbyeLimit is how long a peer has to take the error that ends its connection.
const goodbyeLimit = 2 * time.Second

// Error is an error that a server has sent, or that the gateway sends as if it were one.
type Error struct{ pgproto3.ErrorResponse }

func (e *Error) Error() string { return fmt.Sprintf("%s (%s)", e.Message, e.Code) }

// Errorf returns an error that ends a statement.
func Errorf(code, format string, args ...any) *Error {
	return &Error{pgproto3.ErrorResponse{Severity: "ERROR", SeverityUnlocalized: "ERROR", Code: code, Message: fmt.Sprintf(format, args...)}}
}

// Fatalf returns an error that ends a connection.
func Fatalf(code, format string, args ...any) *Error { return Errorf(code, format, args...).Ending() }

// Ending returns the error as one that ends its connection.
func (e *Error) Ending() *Error {
	last := *e
	if !e.Fatal() {
		last.Severity, last.SeverityUnlocalized = "FATAL", "FATAL"
	}
	return &last
}

// Violationf returns the error for a peer that does not keep to the protocol.
func Violationf(format string, args ...any) *Error {
	return Fatalf(pgerrcode.ProtocolViolation, format, args...)
}

// WithHint adds a hint to the error, and returns it.
func (e *Error) WithHint(hint string) *Error {
	e.Hint = hint
	return e
}

// Fatal reports whether the error ends its connection.
func (e *Error) Fatal() bool { return e.SeverityUnlocalized != "ERROR" }

// StatementError returns the error if it ends only a statement, and otherwise nil.
func StatementError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok && !e.Fatal() {
		return e
	}
	return nil
}

// ReadError reads the body of an ErrorResponse.
func (c *Conn) ReadError(h Header) (*Error, error) {
	var e Error
	return &e, c.Decode(h, ServerLimit, &e.ErrorResponse)
}

// Goodbye tells the peer why its connection ends, if the error is one for a peer.
func (c *Conn) Goodbye(err error) {
	if e, ok := errors.AsType[*Error](err); ok && c.SetWriteDeadline(time.Now().Add(goodbyeLimit)) == nil {
		c.Send(&e.Ending().ErrorResponse)
		_ = c.Flush() // the connection ends either way
	}
}
