package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// query runs DML: on the shards if it is a backfill, and otherwise on the coordinator, as an application would.
func (op *operation) query(ctx context.Context, cmd script.Query) error {
	calls, err := op.calls(ctx, op.Fragment)
	if err != nil {
		return err
	}
	if err := op.checkWrittenExist(cmd); err != nil {
		return err
	}
	refusal := op.checkRoutedQuery(ctx, cmd, calls, cmd.Creates.Name != "" || cmd.Cursor != "" || calls.volatile())
	if _, refused := errors.AsType[*verdict.RefusedError](refusal); refusal != nil && !refused {
		return refusal
	}
	// Where the step goes through routers anyway, a backfill joins it rather than starting another.
	if cmd.Write != nil && op.names[cmd.Write.Table].sharded() && (!op.routed || refusal != nil) {
		if done, err := op.backfill(ctx, cmd.Write, calls); err != nil || done {
			return err
		}
	}
	if refusal != nil {
		return refusal
	}
	read, err := op.distributedTablesOf(ctx, op.Relations...)
	if err != nil {
		return err
	}
	called, err := op.checkCalls(ctx, op.Functions, checkedFunctions{})
	if err != nil {
		return err
	}
	if err := op.trackCursors(ctx, op.cursors, cmd, called); err != nil {
		return err
	}
	writes, err := op.usesLinks(ctx, slices.Concat(cmd.Written, called.queried))
	if err != nil {
		return err
	}
	if op.mayUseLinks(); len(read) > 0 || writes {
		op.throughRouters(writes)
	}
	if !op.rehearsal {
		return op.runLocal(ctx, calls.opaque())
	}
	op.locals.opaque = op.locals.opaque || calls.opaque()
	if op.noteCreation(cmd.Creates); cmd.Creates.Name != "" || calls.opaque() {
		op.skipped = skippedAnything
	}
	return nil
}

// checkWrittenExist refuses a write to a table that is sure not to exist. A rehearsal skips the write, so PostgreSQL would not report that.
func (op *operation) checkWrittenExist(cmd script.Query) error {
	for _, name := range cmd.Written {
		if r := op.names[name]; op.rehearsal && op.skipped < skippedRenames && !r.exists() && !strings.HasPrefix(r.name.Schema, "pg_") && !isCatalog(name) {
			return rejectedf(pgerrcode.UndefinedTable, "relation %s does not exist", name)
		}
	}
	return nil
}

func (op *operation) throughRouters(writes bool) {
	op.out.place, op.out.txnKind = ThroughRouters, unpreparedTxn
	if writes {
		op.out.hazards = append(op.out.hazards, verdict.Hazard{Code: HazardNotAtomic,
			Message: "The script writes through routers, as an application does. If a node fails during that commit, some workers may have the rows and others not."})
	}
}

// distributedTablesOf returns the IDs of the distributed tables among some relations, and of those that the views among them read.
func (s *session) distributedTablesOf(ctx context.Context, names ...sqltext.Name) ([]int32, error) {
	var ids []int32
	for _, name := range names {
		r, err := s.resolve(ctx, name)
		if err != nil {
			return nil, err
		}
		switch ids = appendNew(ids, s.linked[name.Name]...); {
		case r.sharded():
			ids = appendNew(ids, r.table.ID)
		case r.kind == catalog.PlainView || r.kind == catalog.MaterializedView:
			read, err := s.q.ListTablesBehind(ctx, r.oid)
			if err != nil {
				return nil, fmt.Errorf("list the tables that view %s reads: %w", r.name, err)
			}
			ids = appendNew(ids, read...)
		}
	}
	return ids, nil
}

// usesLinks reports whether writing one of the relations would reach a worker.
func (s *session) usesLinks(ctx context.Context, names []sqltext.Name) (bool, error) {
	for _, name := range names {
		if r, err := s.resolve(ctx, name); err != nil || r.managed() {
			return r.managed(), err
		}
	}
	tables, err := s.distributedTablesOf(ctx, names...)
	return len(tables) > 0, err
}
