package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	if err := op.screenWritten(cmd); err != nil {
		return err
	}
	obstacle := op.routerObstacle(ctx, cmd, calls, cmd.Creates.Name != "" || cmd.Cursor != "" || calls.volatile())
	if _, refused := errors.AsType[*verdict.RefusedError](obstacle); obstacle != nil && !refused {
		return obstacle
	}
	// Where the step goes through routers anyway, a backfill joins it rather than starting another.
	if cmd.Write != nil && op.names[cmd.Write.Table].sharded() && (!op.routed || obstacle != nil) {
		if done, err := op.backfill(ctx, cmd.Write, calls); err != nil || done {
			return err
		}
	}
	if obstacle != nil {
		return obstacle
	}
	read, err := op.behind(ctx, op.Relations...)
	if err != nil {
		return err
	}
	called, err := op.screenCalls(ctx, op.Functions, screened{})
	if err != nil {
		return err
	}
	if err := op.followCursors(ctx, op.cursors, cmd, called); err != nil {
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
		op.unseen = definitions
	}
	return nil
}

// screenWritten refuses a write to a table that is sure not to exist, since a rehearsal does not run it.
func (op *operation) screenWritten(cmd script.Query) error {
	for _, name := range cmd.Written {
		if r := op.names[name]; op.rehearsal && op.unseen < routerNames && !r.exists() && !strings.HasPrefix(r.name.Schema, "pg_") && !isCatalog(name) {
			return refusef(CodeRejected, "relation %s does not exist.", name)
		}
	}
	return nil
}

func (op *operation) throughRouters(writes bool) {
	op.out.place, op.out.reach = ThroughRouters, unprepared
	if writes {
		op.out.hazards = append(op.out.hazards, verdict.Hazard{Code: HazardNotAtomic,
			Message: "The script writes through routers, as an application does. If a node fails during that commit, some workers may have the rows and others not."})
	}
}

// behind returns the ids of the distributed tables that some relations are, or are views over.
func (s *session) behind(ctx context.Context, names ...sqltext.Name) ([]int32, error) {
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
	tables, err := s.behind(ctx, names...)
	return len(tables) > 0, err
}
