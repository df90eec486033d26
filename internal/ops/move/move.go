package move

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/queries"
)

// move is one move of a job.
type move struct {
	Move
	job    *moves
	run    *jobs.Run
	number int

	all      topology.Tables
	members  ddl.Family
	sources  shardset.Sources
	shards   *shardset.Set
	pipeline *transfer.Pipeline
}

func cutoverStep(number int) string { return fmt.Sprintf("%s %d", transfer.CutoverStep, number) }

func newMove(ctx context.Context, j *moves) (*move, error) {
	m := &move{Move: j.spec.Moves[j.saved.Done], job: j, run: j.run, number: j.saved.Done, sources: shardset.Sources{}}
	q := j.run.Cluster.Queries
	group, err := topology.LoadGroup(ctx, q, m.Group)
	if err != nil {
		return nil, err
	}
	if m.all, err = topology.LoadTables(ctx, q); err != nil {
		return nil, err
	}
	if m.members, err = shardset.ReadTemplates(ctx, q, m.all.Where(func(t topology.Table) bool { return t.GroupID == m.Group })); err != nil {
		return nil, err
	}
	group.Placements[m.Shard] = m.To
	m.sources.Add(m.From, m.members, m.Shard)
	m.pipeline = &transfer.Pipeline{
		Options: j.spec.Options, Run: m.run, Step: cutoverStep(m.number), Marker: fmt.Sprintf("%s_%d", transfer.Marker(m.run), m.number),
		State: &j.saved.State, Save: j.save, Connections: &shardset.Reservation{Run: m.run, Nodes: m.workers},
		Prepare: m.prepare, Cutover: m.cutover, Reroute: m.reroute,
	}
	m.shards = shardset.New(m.run, m.pipeline.Marker, m.members, group, nil).Only(m.Shard)
	m.pipeline.Use(m.number, m.shards, m.shards.MoverTables(func(t topology.Table) mover.Origin {
		return mover.At(m.From, ddl.Shard(t, m.Shard))
	}))
	m.pipeline.Mover.Series = j.series()
	return m, nil
}

func (m *move) workers() []topology.NodeID { return []topology.NodeID{m.From, m.To} }

func (m *move) prepare(ctx context.Context) error {
	if err := m.sources.RefuseDrift(ctx, m.run.Cluster, m.run.Nodes); err != nil {
		return err
	}
	if err := m.shards.Create(ctx); err != nil {
		return err
	}
	fault.At(ctx, fault.AfterShardsCreated)
	return nil
}

func (m *move) cutover() cutover.Plan {
	routers := m.run.Nodes.Routing().IDs()
	var onCoordinator cutover.Reroute
	var locks, switches fanout.PerNode
	return cutover.Plan{
		Targets: []topology.NodeID{m.To}, Others: []topology.NodeID{m.From},
		Lock: func(ctx context.Context, txn *fanout.Txn, holding func()) (err error) {
			if onCoordinator, err = cutover.PrepareReroute(ctx, txn.Coordinator, m.members, m.Shard, m.To); err != nil {
				return err
			}
			err = txn.OnRouters(ctx, routers, false, func(ctx context.Context, conn *cluster.Conn) error {
				onWorker, err := cutover.PrepareReroute(ctx, conn, m.members, m.Shard, m.To)
				locks.Put(conn, onWorker.Locks)
				switches.Put(conn, onWorker.Switch)
				return err
			})
			if err != nil {
				return err
			}
			holding()
			return m.lock(ctx, txn, &locks, onCoordinator.Locks)
		},
		Switch: func(ctx context.Context, txn *fanout.Txn) error {
			if err := txn.Coordinator.Run(ctx, onCoordinator.Switch...); err != nil {
				return fmt.Errorf("point the routers at the new shards: %w", err)
			}
			if err := txn.OnRouters(ctx, routers, false, switches.Run); err != nil {
				return err
			}
			if err := txn.Run(ctx, append(m.shards.ForeignKeys(m.all), m.sources.Retirement()...), true); err != nil {
				return err
			}
			return txn.Coordinator.Q.MovePlacement(ctx, queries.MovePlacementParams{GroupID: m.Group, ShardIndex: int32(m.Shard), WorkerID: int32(m.To)})
		},
	}
}

func (m *move) reroute(ctx context.Context, conn *cluster.Conn) error {
	work, err := cutover.PrepareReroute(ctx, conn, m.members, m.Shard, m.To)
	if err != nil {
		return err
	}
	return conn.Run(ctx, slices.Concat(work.Locks, work.Switch)...)
}

// lock takes locks in the order in which a query does: routers, then shards.
func (m *move) lock(ctx context.Context, txn *fanout.Txn, onRouters *fanout.PerNode, onCoordinator []string) error {
	err := txn.OnRouters(ctx, m.run.Nodes.Routing().IDs(), false, func(ctx context.Context, conn *cluster.Conn) error {
		return txn.Attempt.LockAll(ctx, conn, onRouters.Get(conn))
	})
	if err != nil {
		return err
	}
	if err := txn.Attempt.LockAll(ctx, txn.Coordinator, slices.Concat(onCoordinator, ddl.LockTables(m.members.Referenced(m.all)...))); err != nil {
		return err
	}
	if err := m.sources.Lock(ctx, txn); err != nil {
		return err
	}
	return m.sources.RefuseDrift(ctx, m.run.Cluster, m.run.Nodes)
}

func (m *move) finish(ctx context.Context) error {
	m.pipeline.BeginCleanUp(ctx)
	if err := m.pipeline.RemoveStreams(ctx); err != nil {
		return err
	}
	retired := shardset.RefillSource{Stream: m.number, Source: func(t topology.Table) mover.Origin {
		return mover.At(m.From, ddl.RetiredShard(t, m.Shard))
	}}
	if err := m.shards.Confirm(ctx, m.pipeline.Connections, m.all, retired, m.job.spec.DDLLocks()); err != nil {
		return err
	}
	if m.run.Abandoned(m.To) {
		m.run.Note("%s cannot confirm that it has the rows, so the old shards on %s are kept", m.run.Nodes.Get(m.To), m.run.Nodes.Get(m.From))
	} else if err := m.sources.Drop(ctx, m.run, m.pipeline.Marker); err != nil {
		return err
	}
	if err := m.shards.Finish(ctx, m.all, m.job.spec.DDLLocks()); err != nil {
		return err
	}
	if err := m.pipeline.ConfirmRouters(ctx); err != nil {
		return err
	}
	return m.pipeline.EndCleanUp(ctx)
}

func (m *move) undo(ctx context.Context) error {
	if err := m.pipeline.RemoveStreams(ctx); err != nil {
		return err
	}
	if allowed, err := m.sources.AllowUndo(ctx, m.run, m.job.saved.Publication != ""); err != nil || !allowed {
		return err
	}
	if err := m.shards.Drop(ctx); err != nil {
		return err
	}
	return fanout.ForgetPieces(ctx, m.run, []topology.NodeID{m.To})
}
