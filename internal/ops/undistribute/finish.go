package undistribute

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
)

func (u *undistribution) finish(ctx context.Context) error {
	u.pipeline.BeginCleanUp(ctx)
	// The members' metadata is deleted last, since a resumed job needs it to know what to clean up.
	for _, step := range []func(context.Context) error{
		func(ctx context.Context) error { return u.sources.Drop(ctx, u.run, u.pipeline.Marker) },
		u.pipeline.RemoveStreams, u.pipeline.ConfirmRouters, u.dropRouters, u.completeForeignKeys, u.dropGuards, u.pipeline.EndCleanUp,
		func(ctx context.Context) error { return u.step(ctx, "forget", u.deleteMetadata) },
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	u.run.Update(func(p *jobs.Progress) {
		p.Replace(jobs.CellDone, jobs.CellQueued, jobs.CellRunning, jobs.CellStreaming)
	})
	return nil
}

func (u *undistribution) oneByOne(ctx context.Context, statements []string) error {
	return lockwait.OneByOne(ctx, u.run, u.run.Cluster.Coordinator(), u.request.DDLLocks(), statements)
}

func (u *undistribution) dropRouters(ctx context.Context) error {
	for _, m := range slices.Backward(u.members.Sharded()) {
		if err := cutover.DropReplacedRouter(ctx, u.run, u.request.DDLLocks(), m.Name, u.saved.Routers[m.ID]); err != nil {
			return err
		}
	}
	for _, m := range u.members.Roots() {
		err := u.oneByOne(ctx, ddl.DropOldTable(u.all, m.ID))
		if pgerr.HasCode(err, pgerrcode.DependentObjectsStillExist) {
			u.run.Note("%s is kept: %s", m.Old, pgerr.Describe(err))
		} else if err != nil {
			return fmt.Errorf("drop the old table of %s: %w", m.Name, err)
		}
	}
	return nil
}

func (u *undistribution) completeForeignKeys(ctx context.Context) error {
	validate, adopt := u.members.Sharded().CompleteForeignKeys(u.all, ddl.OwnName)
	if err := (fanout.Pieces{}).Run(ctx, u.run, []fanout.Unit{fanout.UnitOn(topology.CoordinatorID, validate...)}); err != nil {
		return fmt.Errorf("validate the foreign keys: %w", err)
	}
	return u.oneByOne(ctx, append(adopt, u.members.Sharded().ParentsFirst(func(m ddl.Member) []string {
		return ddl.ConstraintComments(m.Name, m.Def.ForeignKeys())
	})...))
}

func (u *undistribution) dropGuards(ctx context.Context) error {
	leaves := u.members.Sharded().Leaves()
	if len(leaves) > 0 {
		if err := cutover.WaitForOlderSnapshots(ctx, u.run); err != nil {
			return err
		}
	}
	return fanout.Lanes(ctx, u.run, topology.Counts{topology.CoordinatorID: 1}, func(ctx context.Context, _ *lockwait.Watch, conn *cluster.Conn) error {
		for _, m := range leaves {
			if err := conn.Run(ctx, ddl.DropIndexConcurrently(m.Name.Sibling(u.guardIndex(m.Table)))); err != nil {
				return fmt.Errorf("drop the guard of %s: %w", m.Name, err)
			}
		}
		return conn.Q.DeleteMarker(ctx, u.pipeline.Marker)
	})
}

func (u *undistribution) deleteMetadata(ctx context.Context, txn *fanout.Txn) error {
	sharded := u.members.Sharded()
	if err := txn.Coordinator.Run(ctx, sharded.ParentsFirst(func(m ddl.Member) []string { return []string{ddl.DropSchemaIfEmpty(u.staged(m.Table).Schema)} })...); err != nil {
		return err
	}
	if err := u.onRouters(ctx, txn, lockwait.Statements(sharded.DropRouteSchemas()...)); err != nil {
		return err
	}
	return transfer.Forget(ctx, u.run, txn, u.members)
}
