package distribute

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/queries"
)

// prepare creates the templates, routers and empty shards in hidden schemas.
func (d *distribution) prepare(ctx context.Context) error {
	d.run.SetActivity("Creating templates and routers.")
	if err := d.step(ctx, "define", d.define); err != nil {
		return err
	}
	// The templates exist now, so schema changes send shared objects to the workers themselves.
	if err := d.run.ReleaseClaim(ctx, jobs.SharedObjectsClaim); err != nil {
		return err
	}
	if err := d.load(ctx); err != nil {
		return err
	}
	if err := d.shards.Create(ctx, d.routes()...); err != nil {
		return err
	}
	fault.At(ctx, fault.AfterShardsCreated)
	if err := d.step(ctx, "dress", d.completeRouters); err != nil {
		return err
	}
	return d.createInterimRouters(ctx)
}

func (d *distribution) step(ctx context.Context, name string, body func(context.Context, *fanout.Txn) error) error {
	return fanout.Atomically(ctx, d.run, fanout.Step{Name: name, Locks: d.request.DDLLocks()}, body)
}

func (d *distribution) staged(t topology.Table) sqltext.Name { return ddl.StageOf(d.run.ID)(t) }

// readLive reads the members as the application has them, and fails if they have been altered since they were checked.
func (d *distribution) readLive(ctx context.Context, q *queries.Queries) (ddl.Family, error) {
	live := slices.Clone(d.members)
	for i, m := range live {
		var err error
		if live[i].Def, err = catalog.ReadNamed(ctx, q, m.Name); err != nil {
			return nil, fmt.Errorf("read the definition of %s: %w", m.Name, err)
		}
	}
	return live, d.checkFingerprints(live)
}

func (d *distribution) checkFingerprints(live ddl.Family) error {
	for _, m := range live {
		if !m.Def.Unaltered(d.saved.Fingerprints[m.Name.String()]) {
			return fmt.Errorf("%s: %w", m.Name, mover.ErrAltered)
		}
	}
	return nil
}

// define creates the templates and the routers without their partitions, and copies the shared objects that shards need to the workers.
func (d *distribution) define(ctx context.Context, txn *fanout.Txn) error {
	conn := txn.Coordinator
	live, err := d.readLive(ctx, conn.Q)
	if err != nil {
		return err
	}
	if err := conn.Run(ctx, slices.Concat([]string{sqltext.AdvisoryLock(transfer.SchemasLock)}, live.CreateTemplates(d.all), live.Sharded().CreateBareRouters(d.staged))...); err != nil {
		return fmt.Errorf("create the templates and routers: %w", err)
	}
	return d.shareObjects(ctx, txn, live)
}

func (d *distribution) shareObjects(ctx context.Context, txn *fanout.Txn, live ddl.Family) error {
	q := txn.Coordinator.Q
	if err := q.LockUntilCommit(ctx, sharedobj.LockName); err != nil {
		return fmt.Errorf("lock the shared objects: %w", err)
	}
	tracker, err := sharedobj.Track(ctx, q)
	if err != nil {
		return err
	}
	var statements []string
	templates := make([]uint32, len(live))
	for i, m := range live {
		if templates[i], _, err = catalog.Find(ctx, q, ddl.Template(m.Table)); err != nil {
			return fmt.Errorf("find the template of %s: %w", m.Name, err)
		}
		if m.Reference() {
			share, err := tracker.ShareSchema(ctx, m.Name.Schema)
			if err != nil {
				return err
			}
			statements = append(statements, share...)
		}
	}
	changes, err := tracker.Follow(ctx, templates, false)
	if err != nil {
		return err
	}
	return transfer.OnEveryWorker(ctx, d.run, txn, slices.Concat(statements, changes.Before, changes.After))
}

// routes returns the routers' foreign partitions, one piece per shard index.
func (d *distribution) routes() []fanout.Piece {
	sharded := d.members.Sharded()
	pieces := make([]fanout.Piece, len(d.group.Placements))
	for index, node := range d.group.Placements {
		pieces[index] = fanout.Piece{Name: fmt.Sprintf("route %d", index), Unit: fanout.UnitOn(topology.CoordinatorID, sharded.CreateRoutesAt(d.staged, index, node)...)}
	}
	return pieces
}

// completeRouters adds what the routers can have only once their partitions exist. Grants are copied at the cutover.
func (d *distribution) completeRouters(ctx context.Context, txn *fanout.Txn) error {
	live, err := d.readLive(ctx, txn.Coordinator.Q)
	if err != nil {
		return err
	}
	return txn.Coordinator.Run(ctx, live.Sharded().CompleteRouters(d.staged)...)
}
