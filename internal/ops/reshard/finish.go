package reshard

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
)

const forgetStep = "forget"

func (j *job) finish(ctx context.Context) error {
	j.pipeline.BeginCleanUp(ctx)
	// Once the records of the cutover begin to go, a worker would seem to have lost it.
	if forgotten, err := fanout.Committed(ctx, j.run, forgetStep); err != nil {
		return err
	} else if forgotten {
		return j.pipeline.EndCleanUp(ctx)
	}
	for _, step := range []func(context.Context) error{
		j.pipeline.RemoveStreams, j.dropRouters, j.confirm, j.dropOldShards, j.pipeline.ConfirmRouters,
		func(ctx context.Context) error { return j.shards.Finish(ctx, j.all, j.spec.DDLLocks()) },
		func(ctx context.Context) error { return j.step(ctx, forgetStep, j.forgetGroups) },
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return j.pipeline.EndCleanUp(ctx)
}

func (j *job) dropRouters(ctx context.Context) error {
	for _, m := range slices.Backward(j.former) {
		if err := cutover.DropReplacedRouter(ctx, j.run, j.spec.DDLLocks(), m.Name, j.saved.Tables[m.ID].Router); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) sourcesWhere(keep func(topology.NodeID) bool) shardset.Sources {
	sources := maps.Clone(j.sources)
	for id := range sources {
		if !keep(id) {
			delete(sources, id)
		}
	}
	return sources
}

// confirm gives a worker that has lost the cutover its rows again, from everybody's old shards. It first notes that the worker's own
// must be kept, since it has the cutover's record afterwards.
func (j *job) confirm(ctx context.Context) error {
	lost, err := cutover.LostOn(ctx, j.run, j.pipeline.Marker, j.sources.Nodes())
	if err != nil {
		return err
	}
	if len(lost) > 0 {
		j.saved.Kept = append(j.saved.Kept, lost...)
		if err := j.save(ctx); err != nil {
			return err
		}
		// On these workers it only retires them.
		if err := j.sourcesWhere(func(id topology.NodeID) bool { return slices.Contains(lost, id) }).Drop(ctx, j.run, j.pipeline.Marker); err != nil {
			return err
		}
	}
	retired := shardset.RefillSource{Source: j.origin(ddl.RetiredShard)}
	return j.shards.Confirm(ctx, j.pipeline.Connections, j.all, retired, j.spec.DDLLocks())
}

func (j *job) dropOldShards(ctx context.Context) error {
	if i := slices.IndexFunc(j.targets(), j.run.Abandoned); i >= 0 {
		j.run.Note("%s cannot confirm that it has its rows, so the old shards are kept", j.run.Nodes.Get(j.targets()[i]))
		return nil
	}
	return j.sourcesWhere(func(id topology.NodeID) bool { return !slices.Contains(j.saved.Kept, id) }).Drop(ctx, j.run, j.pipeline.Marker)
}

func (j *job) dropStageSchemas() []string {
	return j.next.ParentsFirst(func(m ddl.Member) []string { return []string{ddl.DropSchemaIfEmpty(j.staged(m.Table).Schema)} })
}

// forgetGroups removes the groups that the tables have left empty, and the schemas of their routes.
func (j *job) forgetGroups(ctx context.Context, txn *fanout.Txn) error {
	if err := j.onRouters(ctx, txn, lockwait.Statements(j.former.DropRouteSchemas()...)); err != nil {
		return err
	}
	if err := txn.Coordinator.Run(ctx, append(j.dropStageSchemas(), j.former.DropRouteSchemas()...)...); err != nil {
		return err
	}
	q := txn.Coordinator.Q
	for id := range j.saved.Groups {
		if err := cmp.Or(q.LockGroup(ctx, id), q.DeleteGroupIfEmpty(ctx, id)); err != nil {
			return err
		}
	}
	if !j.saved.Default {
		return nil
	}
	return topology.MakeDefault(ctx, q, j.saved.Target)
}

func (j *job) undo(ctx context.Context) error {
	if j.shards != nil {
		if err := j.dropShards(ctx); err != nil {
			return err
		}
	}
	err := j.step(ctx, "withdraw", func(ctx context.Context, txn *fanout.Txn) error {
		if err := txn.Coordinator.Run(ctx, slices.Concat(j.next.Drop(j.staged), j.dropStageSchemas(), j.next.DropRouteSchemas())...); err != nil {
			return err
		}
		made, err := txn.Coordinator.Q.FindGroupOfJob(ctx, j.run.ID)
		if err != nil {
			return err
		}
		return txn.Coordinator.Q.DeleteGroupIfEmpty(ctx, made)
	})
	if err != nil {
		return err
	}
	return fanout.ForgetPieces(ctx, j.run, j.workers())
}

func (j *job) dropShards(ctx context.Context) error {
	if err := j.pipeline.RemoveStreams(ctx); err != nil {
		return err
	}
	if allowed, err := j.sources.AllowUndo(ctx, j.run, j.saved.Publication != ""); err != nil || !allowed {
		return err
	}
	return j.shards.Drop(ctx)
}
