package change

import (
	"context"
	"errors"
	"slices"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// inner returns the operation of a statement that runs in the place of a part of this one.
func (op *operation) inner(sql string) (*operation, error) {
	st, err := script.ParseStatement(sql, op.Line())
	inner := op.operation(st)
	inner.upcoming = op.upcoming
	return inner, err
}

// runInstead runs such a statement.
func (op *operation) runInstead(ctx context.Context, sql string) error {
	inner, err := op.inner(sql)
	if err != nil {
		return err
	}
	return op.runInner(ctx, inner)
}

// runInner runs an inner operation, and makes its effect a part of this one's.
func (op *operation) runInner(ctx context.Context, inner *operation) error {
	err := inner.resolveNames(ctx)
	if err == nil {
		err = inner.dispatch(ctx)
	}
	op.out.add(inner.out)
	// The script does not have the text that a position would point into.
	if placed, ok := errors.AsType[*statementError](err); ok {
		return placed.err
	}
	return err
}

// add takes in the effect of a part of the statement.
func (e *effect) add(part effect) {
	e.txnKind, e.lock = max(e.txnKind, part.txnKind), max(e.lock, part.lock)
	e.rewrites, e.scans, e.ordered, e.rehearsed = e.rewrites || part.rewrites, e.scans || part.scans, e.ordered || part.ordered, part.rehearsed
	e.locksPerShard, e.locksPerRoute = e.locksPerShard+part.locksPerShard, max(e.locksPerRoute, part.locksPerRoute)
	e.exclusive, e.shared = append(e.exclusive, part.exclusive...), append(e.shared, part.shared...)
	e.hazards, e.tasks, e.fills = append(e.hazards, part.hazards...), append(e.tasks, part.tasks...), append(e.fills, part.fills...)
	for _, t := range part.tables {
		if e.tables.Get(t.ID).ID == 0 {
			e.tables = append(e.tables, t)
		}
	}
}

// warnOfRewrite adds the hazard of running other SQL than was written. Its line and its table identify it, as for a cost.
func (op *operation) warnOfRewrite(code string, table sqltext.Name, sql, format string, args ...any) {
	h := op.cost(table, code, "", format, args...)
	if h.SQL = sql; !slices.Contains(op.out.hazards, h) {
		op.out.hazards = append(op.out.hazards, h)
	}
}
