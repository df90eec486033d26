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

// prepare builds everything but rows, out of the application's sight.
func (d *distribution) prepare(ctx context.Context) error {
	d.run.SetActivity("Creating templates and routers.")
	if err := d.step(ctx, "define", d.define); err != nil {
		return err
	}
	// From here on, changes to shared objects reach the workers without us.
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
	if err := d.step(ctx, "dress", d.dress); err != nil {
		return err
	}
	return d.forward(ctx)
}

func (d *distribution) step(ctx context.Context, name string, body func(context.Context, *fanout.Txn) error) error {
	return fanout.Atomically(ctx, d.run, fanout.Step{Name: name, Locks: d.request.DDLLocks()}, body)
}

func (d *distribution) staged(t topology.Table) sqltext.Name { return ddl.StageOf(d.run.ID)(t) }

// readLive returns the members as the application has them, which must be as they were judged.
func (d *distribution) readLive(ctx context.Context, q *queries.Queries) (ddl.Family, error) {
	live := slices.Clone(d.members)
	for i, m := range live {
		var err error
		if live[i].Def, err = catalog.ReadNamed(ctx, q, m.Name); err != nil {
			return nil, err
		}
	}
	return live, d.unaltered(live)
}

func (d *distribution) unaltered(live ddl.Family) error {
	for _, m := range live {
		if !m.Def.Unaltered(d.saved.Fingerprints[m.Name.String()]) {
			return fmt.Errorf("%s: %w", m.Name, mover.ErrAltered)
		}
	}
	return nil
}

// define creates the templates and bare routers, and brings the workers what shards will need.
func (d *distribution) define(ctx context.Context, txn *fanout.Txn) error {
	conn := txn.Coordinator
	live, err := d.readLive(ctx, conn.Q)
	if err != nil {
		return err
	}
	if err := conn.Run(ctx, slices.Concat([]string{sqltext.AdvisoryLock(transfer.SchemasLock)}, live.CreateTemplates(d.all), live.Sharded().CreateBareRouters(d.staged))...); err != nil {
		return err
	}
	return d.shareObjects(ctx, txn, live)
}

func (d *distribution) shareObjects(ctx context.Context, txn *fanout.Txn, live ddl.Family) error {
	q := txn.Coordinator.Q
	if err := q.LockUntilCommit(ctx, sharedobj.LockName); err != nil {
		return err
	}
	tracker, err := sharedobj.Track(ctx, q)
	if err != nil {
		return err
	}
	var statements []string
	templates := make([]uint32, len(live))
	for i, m := range live {
		if templates[i], _, err = catalog.Find(ctx, q, ddl.Template(m.Table)); err != nil {
			return err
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

// dress gives the routers what they can have only once their partitions exist. Grants wait for the cutover.
func (d *distribution) dress(ctx context.Context, txn *fanout.Txn) error {
	live, err := d.readLive(ctx, txn.Coordinator.Q)
	if err != nil {
		return err
	}
	return txn.Coordinator.Run(ctx, live.Sharded().CompleteRouters(d.staged)...)
}
