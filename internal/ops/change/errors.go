package change

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// statementError is the coordinator's error, with its place in the script.
type statementError struct {
	at  script.Position
	err error
}

func (e *statementError) Error() string {
	text := e.at.String() + ": " + pgerr.Describe(e.err)
	if pgerr.HasCode(e.err, pgerrcode.DependentObjectsStillExist) && strings.Contains(text, "shardhelm_old_") {
		text += ". The table kept from before a cutover still uses it: drop that on the table's page"
	}
	return text
}

func (e *statementError) Unwrap() error { return e.err }

// atErrorPosition adds to an error the position in the script that PostgreSQL points at, if it points at one.
func atErrorPosition(text script.Text, err error) error {
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok && pg.Position > 0 {
		return &statementError{at: text.Locate(pg.Position), err: err}
	}
	return err
}

// atStatement says which statement an error or a refusal is about.
func atStatement(st script.Statement, err error) error {
	if _, refused := errors.AsType[*verdict.RefusedError](err); refused {
		return prefixRefusal(fmt.Sprintf("Line %d: ", st.Line()), err)
	}
	if _, known := errors.AsType[*statementError](err); known || pgerr.Code(err) == "" {
		return err
	}
	return &statementError{at: st.Start(), err: err}
}

// prefixRefusal puts a text before the messages of a refusal, and leaves any other error alone.
func prefixRefusal(text string, err error) error {
	if refusal, ok := errors.AsType[*verdict.RefusedError](err); ok {
		for i, p := range refusal.Problems {
			refusal.Problems[i].Message = text + p.Message
		}
	}
	return err
}

// withDriftHint points to the drift page when a shard rejects for its definition what the template took.
func withDriftHint(err error) error {
	failed, onNode := errors.AsType[*pgerr.NodeError](err)
	code := pgerr.Code(err)
	aboutDefinition := pgerrcode.IsSyntaxErrororAccessRuleViolation(code) && code != pgerrcode.InsufficientPrivilege ||
		pgerr.HasCode(err, pgerrcode.InvalidSchemaName, pgerrcode.DependentObjectsStillExist)
	if !onNode || failed.Node == topology.CoordinatorName || !aboutDefinition {
		return err
	}
	return fmt.Errorf("%w The shard may have drifted from its template: see /drift", err)
}

// refusef refuses a statement. The message follows its line number.
func refusef(code, format string, args ...any) error {
	return verdict.Problemf(code, format, args...).Err()
}

// rejectedf refuses a statement with the error that PostgreSQL would give.
func rejectedf(sqlstate, format string, args ...any) error {
	cause := &pgconn.PgError{Code: sqlstate, Message: fmt.Sprintf(format, args...)}
	return rejection(cause, cause.Message).Err()
}

func rejection(cause error, message string) verdict.Problem {
	p := verdict.Problemf(CodeRejected, "%s.", message)
	p.Cause = cause
	return p
}
