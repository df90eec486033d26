package workers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/links"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

const retireStep = "retire"

// PlanRemoval says whether a worker can be taken out of the cluster.
func (s *Service) PlanRemoval(ctx context.Context, name string) (verdict.Summary, error) {
	node, err := s.find(ctx, name)
	if err != nil {
		return verdict.Summary{}, err
	}
	return s.planRemoval(ctx, node)
}

func (s *Service) planRemoval(ctx context.Context, node cluster.Node) (verdict.Summary, error) {
	plan := verdict.NewSummary("Remove " + node.Name)
	if node.ID == topology.CoordinatorID {
		err := plan.Absorb(verdict.Problemf("is_coordinator", "The coordinator cannot be removed.").Err())
		return plan, err
	}
	plan.Sayf("%s, at %s, leaves the cluster. Its link is dropped, and Shardhelm's schema and role there.", node, node.Address())
	if node.Routing {
		plan.Sayf(stopsRouting, node)
	}
	err := plan.Absorb(refuseIfUsed(ctx, s.cluster.Queries, node))
	return plan, err
}

// Remove queues the job that takes a worker without shards out of the cluster.
func (s *Service) Remove(ctx context.Context, name string, by jobs.Requester) (int64, error) {
	node, err := s.find(ctx, name)
	if err != nil {
		return 0, err
	}
	plan, err := s.planRemoval(ctx, node)
	if err == nil {
		err = by.Permit(plan.Verdict)
	}
	if err != nil {
		return 0, err
	}
	return jobs.Submit(ctx, s.runner, jobs.Submission[spec]{
		Kind: RemoveKind, Title: plan.Title, By: by, Spec: spec{Node: node.ID}, Exclusive: exclusiveClaims(node.Routing),
	})
}

func refuseIfUsed(ctx context.Context, q *queries.Queries, node cluster.Node) error {
	tables, err := q.ListTablesOnWorker(ctx, int32(node.ID))
	if err != nil || len(tables) == 0 {
		return err
	}
	const named = 5
	var names []string
	for _, table := range tables[:min(len(tables), named)] {
		names = append(names, sqltext.Name{Schema: table.SchemaName, Name: table.Name}.String())
	}
	if len(tables) > named {
		names = append(names, fmt.Sprintf("%d more", len(tables)-named))
	}
	return verdict.Problemf("holds_shards", "%s cannot be removed: it holds shards of %s.", node, strings.Join(names, ", ")).Err()
}

func openRemoval(_ context.Context, run *jobs.Run) (jobs.Work, error) {
	w, err := openWorker(run)
	return jobs.Work{
		Phases: []jobs.Phase{
			{Name: "stop routing", Run: w.stopRouting},
			{Name: "retire", Run: w.retire},
			{Name: "cut off", Run: w.cutOff, Final: true},
			{Name: "clean", Run: w.uninstall, Final: true},
			{Name: "forget", Run: w.forget, Final: true},
		},
		Committed: func(ctx context.Context) (bool, error) { return fanout.Committed(ctx, run, retireStep) },
	}, err
}

// stopRouting drops the worker's routers. It skips a worker that is down, which may be gone for good.
func (w worker) stopRouting(ctx context.Context) error {
	if err := refuseIfUsed(ctx, w.run.Cluster.Queries, w.node); err != nil || !w.node.Routing || w.ping(ctx) != nil {
		return err
	}
	return w.switchRouting(ctx, false)
}

func (w worker) ping(ctx context.Context) error {
	return w.run.On(ctx, w.node, func(conn *cluster.Conn) error { return conn.Ping(ctx) })
}

// retire takes the worker out of use. It looks for shards again, since the job may have been queued behind a distribution.
func (w worker) retire(ctx context.Context) error {
	return fanout.Atomically(ctx, w.run, fanout.Step{Name: retireStep, Locks: lockwait.Default}, func(ctx context.Context, txn *fanout.Txn) error {
		q := txn.Coordinator.Q
		if err := q.LockWorker(ctx, int32(w.node.ID)); err != nil {
			return fmt.Errorf("lock the worker's row: %w", err)
		}
		if err := refuseIfUsed(ctx, q, w.node); err != nil {
			return err
		}
		references, err := readReferences(ctx, q)
		if err != nil {
			return err
		}
		nodes, err := w.run.Cluster.Nodes(ctx)
		if err != nil {
			return err
		}
		// It still routes if it was away when it was to stop.
		if nodes.Get(w.node.ID).Routing {
			if err := links.Expose(ctx, q, nodes, w.node); err != nil {
				return err
			}
		}
		staying := slices.DeleteFunc(nodes.Workers().IDs(), func(id topology.NodeID) bool { return id == w.node.ID })
		if err := replicateTo(ctx, txn, references, staying); err != nil {
			return err
		}
		if err := q.SetWorkerRouting(ctx, queries.SetWorkerRoutingParams{ID: int32(w.node.ID)}); err != nil {
			return err
		}
		return q.DeactivateWorker(ctx, int32(w.node.ID))
	})
}

// uninstall drops the link, and Shardhelm's objects on the worker. A worker that is gone for good must still be removable, so a failure there
// only leaves a note.
func (w worker) uninstall(ctx context.Context) error {
	err := w.run.On(ctx, w.run.Cluster.Coordinator(), func(conn *cluster.Conn) error { return conn.Run(ctx, ddl.DropLink(topology.LinkServer(w.node.ID))) })
	if err != nil {
		return err
	}
	if err = w.ping(ctx); err == nil {
		err = lockwait.InTransaction(ctx, w.run, w.node, lockwait.Default, func(ctx context.Context, conn *cluster.Conn) error {
			return dropObjects(ctx, conn, w.run.Cluster, w.identity())
		})
	}
	if err != nil && ctx.Err() == nil {
		w.run.Note("Schema shardhelm and role %s may be left on %s", w.run.Cluster.LinkRole(w.node.ID), pgerr.Describe(err))
		return nil
	}
	return err
}

// dropObjects drops the schema and the role that were created for one node. It leaves alone a database that is now another node.
func dropObjects(ctx context.Context, conn *cluster.Conn, c *cluster.Cluster, ours cluster.Identity) error {
	identity, found, err := cluster.ReadIdentity(ctx, conn)
	if err != nil || found && identity != ours {
		return err
	}
	drop, err := dropLinkRoles(ctx, conn, c, ours.Node)
	if err != nil {
		return err
	}
	statements := append([]string{ddl.DropMetadataSchema}, drop...)
	if found {
		statements = slices.Insert(statements, 0, "SELECT shardhelm.leave()")
	}
	return conn.Run(ctx, statements...)
}

// dropLinkRoles returns the statements that remove those roles of a node's link that exist, with their grants.
func dropLinkRoles(ctx context.Context, conn *cluster.Conn, c *cluster.Cluster, node topology.NodeID) (statements []string, err error) {
	for _, role := range []string{c.InterimLinkRole(node), c.LinkRole(node)} {
		exists, err := conn.Q.RoleExists(ctx, role)
		if err != nil {
			return nil, err
		}
		if exists {
			statements = append(statements, ddl.DropRole(role)...)
		}
	}
	return statements, nil
}

// cutOff gives new passwords to the links that a routing worker still has, since it was away when they were to be dropped.
func (w worker) cutOff(ctx context.Context) error {
	if err := links.RotateDue(ctx, w.run.Cluster, fmt.Sprintf("job %d", w.run.ID)); err != nil && ctx.Err() == nil {
		w.run.Note("A link keeps its password for now, and a console goes on trying to change it: %s", pgerr.Describe(err))
	}
	return ctx.Err()
}

func (w worker) forget(ctx context.Context) error {
	defer w.run.Cluster.Disconnect(w.node)
	if err := w.run.Cluster.Queries.DeleteWorker(ctx, int32(w.node.ID)); err != nil {
		return fmt.Errorf("delete the worker's row: %w", err)
	}
	return w.dropUnusedLinks(ctx)
}
