package workers

import (
	"cmp"
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/transfer"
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
	pipeline   *transfer.Pipeline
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
	s.pipeline = &transfer.Pipeline{
		Options: transfer.Options{Limits: mover.Limits{WALBytes: mover.DefaultWALBytes}, Locks: lockwait.Default, Verify: true},
		Run:     w.run, Step: joinStep, Marker: transfer.Marker(w.run), State: &s.saved.State, Save: s.save,
		Connections: &shardset.Reservation{Run: w.run, Nodes: s.ids}, Prepare: s.createCopies, Cutover: s.cutover,
	}
	s.copies = shardset.New(w.run, s.pipeline.Marker, references, topology.Group{}, s.ids())
	s.pipeline.Use(0, s.copies, s.copies.MoverTables(shardset.OnCoordinator))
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

func (s *supply) save(ctx context.Context) error {
	s.saved.Touched = true
	return jobs.Save(ctx, s.run, s.saved)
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
	s.run.SetActivity("Copying types and functions to %s.", s.node)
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

// committed reports whether the job's last step committed.
func (s *supply) committed(ctx context.Context) (bool, error) {
	if s.routes {
		return fanout.Committed(ctx, s.run, routingStep)
	}
	return s.pipeline.Committed(ctx)
}

// copyReferences copies the reference tables while the application writes to them.
func (s *supply) copyReferences(ctx context.Context) error {
	if len(s.references) == 0 {
		return nil
	}
	return s.pipeline.RunAll(ctx)
}

func (s *supply) createCopies(ctx context.Context) error {
	report := capacity.Measure(ctx, s.run.Cluster, []capacity.Need{{Node: s.run.Cluster.Coordinator(), Prepared: 1, Slots: 2}})
	if err := report.Err(); err != nil {
		return err
	}
	if err := s.copies.Create(ctx); err != nil {
		return err
	}
	fault.At(ctx, fault.AfterShardsCreated)
	return nil
}

func (s *supply) cutover() cutover.Plan {
	return cutover.Plan{
		Targets: s.ids(),
		Lock: func(ctx context.Context, txn *fanout.Txn, holding func()) error {
			nodes, err := s.run.Cluster.Nodes(ctx)
			if err != nil {
				return err
			}
			holding()
			return feed(ctx, txn, s.references, append(nodes.Workers().IDs(), s.node.ID))
		},
		Switch: func(ctx context.Context, txn *fanout.Txn) error {
			return txn.Coordinator.Q.ActivateWorker(ctx, int32(s.node.ID))
		},
	}
}

// feed stops writes to the reference tables, and has those that follow repeated on the given workers.
func feed(ctx context.Context, txn *fanout.Txn, references ddl.Family, workers []topology.NodeID) error {
	if err := txn.Attempt.LockAll(ctx, txn.Coordinator, ddl.LockTables(references.Names()...)); err != nil {
		return err
	}
	return txn.Coordinator.Run(ctx, references.ParentsFirst(func(m ddl.Member) []string { return ddl.CreateCopyTriggers(m.Name, workers) })...)
}

// finish puts the worker in use, if no cutover has.
func (s *supply) finish(ctx context.Context) error {
	if len(s.references) > 0 {
		if err := s.pipeline.BeginCleanUp(ctx); err != nil {
			return err
		}
		if err := s.copies.Confirm(ctx, s.pipeline.Connections, nil, shardset.RefillSource{Source: shardset.OnCoordinator}, lockwait.Default); err != nil {
			return err
		}
		if err := s.copies.Finish(ctx, nil, lockwait.Default); err != nil {
			return err
		}
		if err := s.pipeline.EndCleanUp(ctx); err != nil {
			return err
		}
	}
	return s.run.Cluster.Queries.ActivateWorker(ctx, int32(s.node.ID))
}
