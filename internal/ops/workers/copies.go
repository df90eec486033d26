package workers

import (
	"cmp"
	"context"
	"fmt"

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

// joinStep is the step from which the coordinator sends changes to a new worker's copies.
const joinStep = "join"

// addition is the job that adds a worker. It gives the worker the shared objects and reference copies that every worker has.
type addition struct {
	worker
	saved      additionCheckpoint
	references ddl.Family
	copies     *shardset.Set
	pipeline   *transfer.Pipeline
}

func newAddition(ctx context.Context, w worker) (*addition, error) {
	references, err := readReferences(ctx, w.run.Cluster.Queries)
	if err != nil {
		return nil, err
	}
	a := &addition{worker: w, references: references}
	if a.saved, err = jobs.Checkpoint[additionCheckpoint](w.run); err != nil {
		return nil, err
	}
	a.pipeline = &transfer.Pipeline{
		Options: transfer.Options{Limits: mover.Limits{WALBytes: mover.DefaultWALBytes}, Locks: lockwait.Default, Verify: true},
		Run:     w.run, Step: joinStep, Marker: transfer.Marker(w.run), State: &a.saved.State, Save: a.save,
		Connections: &shardset.Reservation{Run: w.run, Nodes: a.ids}, Prepare: a.createCopies, Cutover: a.cutover,
	}
	a.copies = shardset.New(w.run, a.pipeline.Marker, references, topology.Group{}, a.ids())
	a.pipeline.Use(0, a.copies, a.copies.MoverTables(shardset.OnCoordinator))
	return a, nil
}

func readReferences(ctx context.Context, q *queries.Queries) (ddl.Family, error) {
	tables, err := topology.LoadTables(ctx, q)
	if err != nil {
		return nil, fmt.Errorf("list the tables: %w", err)
	}
	return shardset.ReadTemplates(ctx, q, tables.Where(func(t topology.Table) bool { return t.Reference() && t.Active() }))
}

func (a *addition) ids() []topology.NodeID { return []topology.NodeID{a.node.ID} }

func (a *addition) save(ctx context.Context) error {
	a.saved.Touched = true
	return jobs.Save(ctx, a.run, a.saved)
}

func (a *addition) shareObjects(ctx context.Context) error {
	// The plan has checked this too, but tables may have changed while the job was queued.
	if err := checkTables(ctx, a.run.Cluster, a.node); err != nil {
		return err
	}
	objects, err := sharedobj.Recorded(ctx, a.run.Cluster.Queries)
	if err != nil || len(objects) == 0 {
		return err
	}
	a.run.SetActivity("Copying types and functions to %s.", a.node)
	return a.run.On(ctx, a.node, func(conn *cluster.Conn) error {
		problems, err := sharedobj.Check(ctx, conn.Q, a.node.Name, objects)
		if err != nil || len(problems) > 0 {
			return cmp.Or(err, verdict.Refuse(problems...))
		}
		if err := conn.Run(ctx, sharedobj.Copy(objects)...); err != nil {
			return err
		}
		return a.run.Cluster.Queries.ShipExtensions(ctx)
	})
}

// committed reports whether the job's last step committed.
func (a *addition) committed(ctx context.Context) (bool, error) {
	if a.routes {
		return fanout.Committed(ctx, a.run, routingStep)
	}
	return a.pipeline.Committed(ctx)
}

// copyReferences copies the reference tables while the application writes to them.
func (a *addition) copyReferences(ctx context.Context) error {
	if len(a.references) == 0 {
		return nil
	}
	return a.pipeline.RunAll(ctx)
}

func (a *addition) createCopies(ctx context.Context) error {
	report := capacity.Measure(ctx, a.run.Cluster, []capacity.Need{{Node: a.run.Cluster.Coordinator(), Prepared: 1, Slots: 2}})
	if err := report.Err(); err != nil {
		return err
	}
	if err := a.copies.Create(ctx); err != nil {
		return err
	}
	fault.At(ctx, fault.AfterShardsCreated)
	return nil
}

func (a *addition) cutover() cutover.Plan {
	return cutover.Plan{
		Targets: a.ids(),
		Lock: func(ctx context.Context, txn *fanout.Txn, holding func()) error {
			nodes, err := a.run.Cluster.Nodes(ctx)
			if err != nil {
				return err
			}
			holding()
			return replicateTo(ctx, txn, a.references, append(nodes.Workers().IDs(), a.node.ID))
		},
		Switch: func(ctx context.Context, txn *fanout.Txn) error {
			return txn.Coordinator.Q.ActivateWorker(ctx, int32(a.node.ID))
		},
	}
}

// replicateTo locks the reference tables, and makes their triggers send all later changes to the given workers.
func replicateTo(ctx context.Context, txn *fanout.Txn, references ddl.Family, workers []topology.NodeID) error {
	if err := txn.Attempt.LockAll(ctx, txn.Coordinator, ddl.LockTables(references.Names()...)); err != nil {
		return err
	}
	return txn.Coordinator.Run(ctx, references.ParentsFirst(func(m ddl.Member) []string { return ddl.CreateCopyTriggers(m.Name, workers) })...)
}

// finish cleans up after the copy and activates the worker. Without reference tables, no cutover has activated it yet.
func (a *addition) finish(ctx context.Context) error {
	if len(a.references) > 0 {
		a.pipeline.BeginCleanUp(ctx)
		if err := a.pipeline.RemoveStreams(ctx); err != nil {
			return err
		}
		if err := a.copies.Confirm(ctx, a.pipeline.Connections, nil, shardset.RefillSource{Source: shardset.OnCoordinator}, lockwait.Default); err != nil {
			return err
		}
		if err := a.copies.Finish(ctx, nil, lockwait.Default); err != nil {
			return err
		}
		if err := a.pipeline.EndCleanUp(ctx); err != nil {
			return err
		}
	}
	return a.run.Cluster.Queries.ActivateWorker(ctx, int32(a.node.ID))
}
