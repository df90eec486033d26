package distribute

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

	all     topology.Tables
	members ddl.Family
	origins origins
	shards  *shardset.Set
	room    *shardset.Room
	mover   *mover.Mover
}

type moveStep struct {
	name string
	run  func(*move, context.Context) error
}

var moveSteps = []moveStep{
	{"prepare", (*move).prepare},
	{"copy", func(m *move, ctx context.Context) error { return m.shards.Fill(ctx, m.mover) }},
	{"index", func(m *move, ctx context.Context) error { return m.shards.Complete(ctx, m.room) }},
	{"catch up", func(m *move, ctx context.Context) error { return m.mover.CatchUp(ctx) }},
	{"verify", (*move).verify},
	{"cut over", (*move).cutOver},
}

func moveCutover(number int) string { return fmt.Sprintf("%s %d", cutoverStep, number) }

func newMove(ctx context.Context, j *moves) (*move, error) {
	m := &move{Move: j.spec.Moves[j.saved.Done], job: j, run: j.run, number: j.saved.Done, origins: origins{}}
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
	m.origins.add(m.From, m.members, m.Shard)
	m.shards = shardset.New(m.run, m.marker(), m.members, group, nil).Only(m.Shard)
	m.room = &shardset.Room{Run: m.run, Nodes: func() []topology.NodeID { return []topology.NodeID{m.From, m.To} }}
	m.mover = mover.New(m.run, m.number, m.shards.Flows(func(t topology.Table) mover.Place {
		return mover.Place{Node: m.From, Name: ddl.Shard(t, m.Shard)}
	}), j.spec.Limits)
	m.mover.Series = j.series()
	return m, nil
}

func (m *move) marker() string { return fmt.Sprintf("j%d_%d", m.run.ID, m.number) }

func (m *move) committed(ctx context.Context) (bool, error) {
	return fanout.Committed(ctx, m.run, moveCutover(m.number))
}

func (m *move) close() {
	m.mover.Close()
	m.room.Release()
}

func (m *move) prepare(ctx context.Context) (err error) {
	if err := m.origins.refuseDrift(ctx, m.run.Cluster, m.run.Nodes); err != nil {
		return err
	}
	if err := m.shards.Create(ctx); err != nil {
		return err
	}
	fault.At(ctx, fault.AfterShardsCreated)
	saved := &m.job.saved
	if saved.Publication != "" {
		return nil
	}
	if saved.Publication, err = m.mover.Publish(ctx, m.job.spec.patient()); err != nil {
		return err
	}
	return jobs.Save(ctx, m.run, *saved)
}

func (m *move) verify(ctx context.Context) error {
	if !m.job.spec.Verify {
		return nil
	}
	return m.mover.Verify(ctx)
}

func (m *move) cutOver(ctx context.Context) error {
	routers := m.run.Nodes.Routing().IDs()
	var home cutover.Reroute
	var locks, switches fanout.PerNode
	return cutover.Plan{
		Step: moveCutover(m.number), Marker: m.marker(), Manual: m.job.spec.Manual, Locks: m.job.spec.Locks,
		Mover: m.mover, Targets: []topology.NodeID{m.To}, Others: []topology.NodeID{m.From}, Built: m.shards.Built(),
		Lock: func(ctx context.Context, txn *fanout.Txn, holding func()) (err error) {
			if home, err = cutover.PrepareReroute(ctx, txn.Coordinator, m.members, m.Shard, m.To); err != nil {
				return err
			}
			err = txn.OnRouters(ctx, routers, false, func(ctx context.Context, conn *cluster.Conn) error {
				there, err := cutover.PrepareReroute(ctx, conn, m.members, m.Shard, m.To)
				locks.Put(conn, there.Locks)
				switches.Put(conn, there.Switch)
				return err
			})
			if err != nil {
				return err
			}
			holding()
			return m.lock(ctx, txn, &locks, home.Locks)
		},
		Switch: func(ctx context.Context, txn *fanout.Txn) error {
			if err := txn.Coordinator.Run(ctx, home.Switch...); err != nil {
				return err
			}
			if err := txn.OnRouters(ctx, routers, false, switches.Run); err != nil {
				return err
			}
			if err := txn.Run(ctx, append(m.shards.ForeignKeys(m.all), m.origins.units(ddl.Family.RetireShards)...), true); err != nil {
				return err
			}
			return txn.Coordinator.Q.MovePlacement(ctx, queries.MovePlacementParams{GroupID: m.Group, ShardIndex: int32(m.Shard), WorkerID: int32(m.To)})
		},
	}.Run(ctx, m.run)
}

// lock takes locks in the order in which a query does: routers, then shards.
func (m *move) lock(ctx context.Context, txn *fanout.Txn, onRouters *fanout.PerNode, onCoordinator []string) error {
	err := txn.OnRouters(ctx, m.run.Nodes.Routing().IDs(), false, func(ctx context.Context, conn *cluster.Conn) error {
		return txn.Attempt.LockAll(ctx, conn, onRouters.Get(conn))
	})
	if err != nil {
		return err
	}
	if err := txn.Attempt.LockAll(ctx, txn.Coordinator, slices.Concat(onCoordinator, lockAll(referencesOf(m.members, m.all)))); err != nil {
		return err
	}
	if err := m.origins.lock(ctx, txn); err != nil {
		return err
	}
	if err := m.origins.refuseDrift(ctx, m.run.Cluster, m.run.Nodes); err != nil {
		return err
	}
	return m.mover.CheckVersion(ctx, m.job.saved.Publication)
}

func (m *move) finish(ctx context.Context) error {
	m.mover.Close()
	fault.At(ctx, fault.BeforeFinish)
	m.run.Say("Cleaning up.")
	if err := m.mover.Remove(ctx, m.job.spec.patient()); err != nil {
		return err
	}
	retired := shardset.Origin{Stream: m.number, Source: func(t topology.Table) mover.Place {
		return mover.Place{Node: m.From, Name: ddl.RetiredShard(t, m.Shard)}
	}}
	if err := m.shards.Confirm(ctx, m.room, m.all, retired, m.job.spec.patient()); err != nil {
		return err
	}
	if m.run.Abandoned(m.To) {
		m.run.Note("%s cannot confirm that it has the rows, so the old shards on %s are kept", m.run.Nodes.Get(m.To), m.run.Nodes.Get(m.From))
	} else if err := m.origins.drop(ctx, m.run, m.marker()); err != nil {
		return err
	}
	if err := m.shards.CompleteForeignKeys(ctx, m.all, m.job.spec.patient()); err != nil {
		return err
	}
	m.shards.MarkDone()
	cutover.LiftGuards(ctx, m.run, []topology.NodeID{m.To})
	return fanout.ForgetPieces(ctx, m.run, []topology.NodeID{m.To, m.From})
}

func (m *move) undo(ctx context.Context) error {
	if err := m.mover.Remove(ctx, m.job.spec.patient()); err != nil {
		return err
	}
	if allowed, err := m.origins.allowUndo(ctx, m.run, m.job.saved.Publication != ""); err != nil || !allowed {
		return err
	}
	if err := m.shards.Drop(ctx); err != nil {
		return err
	}
	return fanout.ForgetPieces(ctx, m.run, []topology.NodeID{m.To})
}
