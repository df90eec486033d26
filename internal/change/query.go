package change

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/catalog"
	"github.com/shardhelm/shardhelm/internal/script"
	"github.com/shardhelm/shardhelm/internal/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// query runs DML: on the shards if it is a backfill, and otherwise on the coordinator, as an application would.
func (op *operation) query(ctx context.Context, cmd script.Query) error {
	calls, err := op.calls(ctx, op.Fragment)
	if err != nil {
		return err
	}
	obstacle := op.routerObstacle(cmd)
	// Where the step goes through routers anyway, a backfill joins it rather than starting another.
	if cmd.Write != nil && op.names[cmd.Write.Table].sharded() && (!op.routed || obstacle != nil) {
		if done, err := op.backfill(ctx, cmd.Write, calls); err != nil || done {
			return err
		}
	}
	if obstacle != nil {
		return obstacle
	}
	reads, err := op.readsRouters(ctx, op.Relations)
	if err != nil {
		return err
	}
	written := slices.Clone(cmd.Written)
	for _, call := range calls {
		written = append(written, script.Mentions(call.Source)...)
	}
	writes, err := op.usesLinks(ctx, written)
	if err != nil {
		return err
	}
	if op.mayUseLinks(); reads || writes {
		op.throughRouters(writes)
	}
	if !op.rehearsal {
		return op.runLocal(ctx, calls.opaque())
	}
	if op.noteCreation(cmd.Creates); cmd.Creates.Name != "" || calls.opaque() {
		op.unseen = definitions
	}
	return nil
}

// routerObstacle returns why a query would fail, or go wrong, on its way through a router.
func (op *operation) routerObstacle(cmd script.Query) error {
	for _, name := range op.Relations {
		r := op.names[name]
		if !r.sharded() {
			continue
		}
		if op.UsesCTID {
			return refusef("ctid", "rows on different shards of %s have the same ctid. Tell them apart by their primary key.", r.name)
		}
		if len(cmd.Written) == 0 {
			continue
		}
		for _, quirk := range op.Quirks(r.name, r.table.Key) {
			if quirk.Code != script.QuirkSkipLocked {
				return verdict.Problemf(quirk.Code, "%s", quirk.Message).WithFix(quirk.Rewrite).Err()
			}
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

// readsRouters reports whether one of the relations is a router, or a view over one.
func (s *session) readsRouters(ctx context.Context, names []sqltext.Name) (bool, error) {
	for _, name := range names {
		r, err := s.resolve(ctx, name)
		reads := r.sharded() || s.linked[name.Name]
		if err == nil && !reads && (r.kind == catalog.PlainView || r.kind == catalog.MaterializedView) {
			reads, err = s.q.ReadsRouter(ctx, r.oid)
		}
		if err != nil || reads {
			return reads, err
		}
	}
	return false, nil
}

// usesLinks reports whether writing one of the relations would reach a worker.
func (s *session) usesLinks(ctx context.Context, names []sqltext.Name) (bool, error) {
	for _, name := range names {
		if r, err := s.resolve(ctx, name); err != nil || r.managed() {
			return r.managed(), err
		}
	}
	return s.readsRouters(ctx, names)
}
