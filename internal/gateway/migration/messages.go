package migration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// NotAdmitted returns the error for DDL from a role that is no migration role.
func NotAdmitted(role string, name sqltext.Name) *wire.Error {
	return wire.Errorf(pgerrcode.FeatureNotSupported, "%s is on the workers, so role %s can change it only in the Shardhelm console", name, sqltext.Ident(role)).
		WithHint(`Run this as a schema change there, or with "shardhelm apply". A gateway takes it only from a role that its --migration-role names.`)
}

// NamesTemporary returns the error for a query string that may name one of some temporary objects, or nil.
func NamesTemporary(query string, temporary []string) *wire.Error {
	for _, name := range temporary {
		if hasWord(query, name) {
			return wire.Errorf(pgerrcode.FeatureNotSupported, "this runs as a job, which cannot see the session's temporary %s", sqltext.Ident(name)).
				WithHint("Send the statements that use it in a query string of their own, or drop it first.")
		}
	}
	return nil
}

// refusal returns the error for a request that has not become a job, or nil.
func (r Request) refusal(ctx context.Context, err error) *wire.Error {
	if err == nil {
		return nil
	}
	if interrupted := wire.StatementError(context.Cause(ctx)); interrupted != nil {
		return interrupted
	}
	if open, ok := errors.AsType[*verdict.UnacceptedError](err); ok {
		codes := verdict.Codes(open.Hazards)
		e := wire.Errorf(pgerrcode.ObjectNotInPrerequisiteState, "this change has hazards that %s does not accept: %s", change.AcceptSetting, strings.Join(codes, ", "))
		all := strings.Join(slices.Concat(r.Accept, codes), ",")
		e.Detail = describeHazards(open.Hazards)
		return e.WithHint(fmt.Sprintf("Run SET %s = '%s' first, or connect with PGOPTIONS='-c %[1]s=%s'.", change.AcceptSetting, all))
	}
	refused, isRefusal := errors.AsType[*verdict.RefusedError](err)
	switch cause := change.CauseOf(err, r.Query); {
	case cause != nil && !pgerr.IsUnreachable(err):
		return serverError(cause)
	case isRefusal:
		e := wire.Errorf(pgerrcode.FeatureNotSupported, "%s", refused.Problems[0].Message)
		if e.Detail = strings.TrimSpace(strings.TrimPrefix(refused.Error(), e.Message)); refused.Problems[0].Fix != "" {
			e.Hint = "Try: " + strings.TrimSpace(refused.Problems[0].Fix)
		}
		return e
	case errors.Is(err, verdict.ErrTooLarge):
		return wire.Errorf(pgerrcode.ProgramLimitExceeded, "%s", err)
	}
	return wire.Errorf(pgerrcode.SystemError, "the gateway could not queue the change: %s", pgerr.Describe(err))
}

// failure returns the error for a job that has not succeeded.
func failure(ctx context.Context, job jobs.Job) *wire.Error {
	var e *wire.Error
	switch {
	case job.State != jobs.Failed:
		e = wire.Errorf(pgerrcode.QueryCanceled, "canceling statement because its job was canceled in the console")
		e = new(*cmp.Or(wire.StatementError(context.Cause(ctx)), e))
	case job.Progress.Cause != nil:
		e = serverError(job.Progress.Cause)
	default:
		e = wire.Errorf(pgerrcode.ObjectNotInPrerequisiteState, "%s", job.Error)
	}
	e.Where = fmt.Sprintf("Shardhelm job %d", job.ID)
	if committed := slices.IndexFunc(job.Progress.Steps, func(st jobs.StepProgress) bool { return !st.Committed }); committed > 0 {
		e.Where += fmt.Sprintf(", which has committed %d of its %d steps", committed, len(job.Progress.Steps))
	}
	return e
}

func serverError(cause *jobs.Cause) *wire.Error {
	e := wire.Errorf(cause.Code, "%s", cause.Message).WithHint(cause.Hint)
	e.Detail, e.Position = cause.Detail, cause.Position
	e.SchemaName, e.TableName, e.ColumnName, e.ConstraintName = cause.Schema, cause.Table, cause.Column, cause.Constraint
	return e
}

func describeHazards(hazards []verdict.Hazard) string {
	lines := make([]string, len(hazards))
	for i, h := range hazards {
		if lines[i] = h.Code + ": " + h.Message; h.SQL != "" {
			lines[i] += "\nIt runs: " + strings.TrimSpace(h.SQL)
		}
		if h.Safer != "" {
			lines[i] += "\nSafer: " + strings.TrimSpace(h.Safer)
		}
	}
	return strings.Join(lines, "\n")
}

// describeWait says what a job waits for, or returns "". It leaves out the blockers' statements, which the client's role may not see.
func describeWait(job jobs.Job, after time.Duration) string {
	if waits := job.Progress.Waits; len(waits) > 0 {
		w, blocker := waits[0], "a prepared transaction"
		if w.PID != 0 {
			blocker = fmt.Sprintf("session %d (role %s, application %q)", w.PID, w.Role, w.Application)
		}
		if w.Relation == "" {
			return fmt.Sprintf("Waiting on %s for %s.", w.Node, blocker)
		}
		return fmt.Sprintf("Waiting on %s for a lock on %s, which %s holds.", w.Node, w.Relation, blocker)
	}
	switch activity := job.Progress.Activity; {
	case strings.HasPrefix(activity, "Waiting"):
		return activity
	case job.State == jobs.Queued && after > consoleTakes:
		return `Waiting for a console to take it. Is "shardhelm serve" running?`
	}
	return ""
}
