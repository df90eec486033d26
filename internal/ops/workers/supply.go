package workers

import (
	"cmp"
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// joinStep makes the coordinator feed a new worker's copies.
const joinStep = "join"

// supply gives a new worker what every worker has, before it gets any shard.
type supply struct {
	worker
	saved      additionCheckpoint
	references ddl.Family
	copies     *shardset.Set
	room       *shardset.Room
	mover      *mover.Mover
}

func openSupply(ctx context.Context, w worker) (*supply, error) {
	references, err := readReferences(ctx, w.run.Cluster.Queries)
	if err != nil {
		return nil, err
	}
	s := &supply{worker: w, references: references}
	if s.saved, err = jobs.Checkpoint[additionCheckpoint](w.run); err != nil {
		return nil, err
	}
	s.copies = shardset.New(w.run, s.marker(), references, topology.Group{}, s.ids())
	s.room = &shardset.Room{Run: w.run, Nodes: s.ids}
	s.mover = mover.New(w.run, 0, s.copies.Flows(shardset.OnCoordinator), mover.Limits{WALBytes: mover.DefaultWALBytes})
	return s, nil
}

func readReferences(ctx context.Context, q *queries.Queries) (ddl.Family, error) {
	tables, err := topology.LoadTables(ctx, q)
	if err != nil {
		return nil, err
	}
	return shardset.ReadTemplates(ctx, q, tables.Where(func(t topology.Table) bool { return t.Reference() && t.Active() }))
}

func (s *supply) ids() []topology.NodeID { return []topology.NodeID{s.node.ID} }
func (s *supply) marker() string         { return fmt.Sprintf("j%d", s.run.ID) }

func (s *supply) close() {
	s.mover.Close()
	s.room.Release()
}

func (s *supply) shareObjects(ctx context.Context) error {
	// The plan has looked too, but tables may have changed while the job was queued.
	if err := checkTables(ctx, s.run.Cluster, s.node); err != nil {
		return err
	}
	objects, err := sharedobj.Recorded(ctx, s.run.Cluster.Queries)
	if err != nil || len(objects) == 0 {
		return err
	}
	s.run.Say("Copying types and functions to %s.", s.node)
	return s.run.On(ctx, s.node, func(conn *cluster.Conn) error {
		problems, err := sharedobj.Check(ctx, conn.Q, s.node.Name, objects)
		if err != nil || len(problems) > 0 {
			return cmp.Or(err, verdict.Refuse(problems...))
		}
		if err := conn.Run(ctx, sharedobj.Copy(objects)...); err != nil {
			return err
		}
		return s.run.Cluster.Queries.ShipExtensions(ctx)
	})
}

// committed reports whether the job's last step has.
func (s *supply) committed(ctx context.Context) (bool, error) {
	if s.routes {
		return fanout.Committed(ctx, s.run, routingStep)
	}
	return s.joined(ctx)
}

func (s *supply) joined(ctx context.Context) (bool, error) {
	return fanout.Committed(ctx, s.run, joinStep)
}

// copyReferences copies the reference tables while the application writes to them.
func (s *supply) copyReferences(ctx context.Context) error {
	if joined, err := s.joined(ctx); err != nil || joined || len(s.references) == 0 {
		return err
	}
	for _, step := range []func(context.Context) error{
		s.checkRoom,
		func(ctx context.Context) error { return s.copies.Create(ctx) },
		s.publish,
		func(ctx context.Context) error { return s.copies.Fill(ctx, s.mover) },
		func(ctx context.Context) error { return s.copies.Complete(ctx, s.room) },
		s.mover.Verify,
	} {
		if err := s.room.Hold(step)(ctx); err != nil {
			return err
		}
	}
	nodes, err := s.run.Cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	return cutover.Plan{
		Step: joinStep, Marker: s.marker(), Locks: lockwait.Default, Mover: s.mover, Targets: s.ids(), Built: s.copies.Built(),
		Lock: func(ctx context.Context, txn *fanout.Txn, holding func()) error {
			holding()
			if err := feed(ctx, txn, s.references, append(nodes.Workers().IDs(), s.node.ID)); err != nil {
				return err
			}
			return s.mover.CheckVersion(ctx, s.saved.Publication)
		},
		Switch: func(ctx context.Context, txn *fanout.Txn) error {
			return txn.Coordinator.Q.ActivateWorker(ctx, int32(s.node.ID))
		},
	}.Run(ctx, s.run)
}

func (s *supply) publish(ctx context.Context) (err error) {
	if s.saved.Publication != "" {
		return nil
	}
	if s.saved.Publication, err = s.mover.Publish(ctx, lockwait.Default); err != nil {
		return err
	}
	s.saved.Touched = true
	return jobs.Save(ctx, s.run, s.saved)
}

func (s *supply) checkRoom(ctx context.Context) error {
	report := capacity.Measure(ctx, s.run.Cluster, []capacity.Need{{Node: s.run.Cluster.Coordinator(), Prepared: 1, Slots: 2}})
	return cmp.Or(report.Unreachable, verdict.Refuse(report.Problems...))
}

// feed stops writes to the reference tables, and has those that follow repeated on the given workers.
func feed(ctx context.Context, txn *fanout.Txn, references ddl.Family, workers []topology.NodeID) error {
	err := txn.Attempt.LockAll(ctx, txn.Coordinator, references.Down(func(m ddl.Member) []string {
		return []string{lockwait.Lock{Table: m.Name.String(), Mode: lockwait.AccessExclusive}.SQL()}
	}))
	if err != nil {
		return err
	}
	return txn.Coordinator.Run(ctx, references.Down(func(m ddl.Member) []string { return ddl.FeedCopies(m.Name, workers) })...)
}

// finish puts the worker in use, if no cutover has.
func (s *supply) finish(ctx context.Context) error {
	if len(s.references) > 0 {
		if err := s.mover.Remove(ctx, lockwait.Default); err != nil {
			return err
		}
		if err := s.copies.Confirm(ctx, s.room, nil, shardset.Origin{Source: shardset.OnCoordinator}, lockwait.Default); err != nil {
			return err
		}
		if err := fanout.ForgetPieces(ctx, s.run, s.ids()); err != nil {
			return err
		}
		s.copies.MarkDone()
	}
	return s.run.Cluster.Queries.ActivateWorker(ctx, int32(s.node.ID))
}
