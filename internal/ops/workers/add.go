package workers

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/queries"
)

const probePhase = "probe the link"

// Start checks a database and queues the job that makes it a worker.
func (s *Service) Start(ctx context.Context, request Request, by jobs.Requester) (int64, error) {
	plan, err := s.Plan(ctx, request)
	if err != nil {
		return 0, err
	}
	if err := by.Permit(plan.Verdict); err != nil {
		return 0, err
	}
	node, err := s.cluster.Candidate(request.Name, request.URL, request.LinkAddress)
	if err != nil {
		return 0, err
	}
	return jobs.Submit(ctx, s.runner, jobs.Submission[spec]{
		Kind: AddKind, Title: plan.Title, By: by,
		Spec: spec{Routing: request.Routing}, Exclusive: exclusiveClaims(request.Routing),
		Record: func(tx pgx.Tx, spec *spec) (err error) {
			if spec.Node, err = node.Record(ctx, tx); pgerr.HasCode(err, pgerrcode.UniqueViolation) {
				return nameTaken(request.Name).Err()
			}
			return err
		},
	})
}

// exclusiveClaims returns the claims of a job that adds or removes a worker.
func exclusiveClaims(routing bool) []string {
	if routing {
		return []string{jobs.SharedObjectsClaim, jobs.CopiesClaim, jobs.RoutingClaim}
	}
	return []string{jobs.SharedObjectsClaim, jobs.CopiesClaim}
}

type additionCheckpoint struct {
	// Touched says that the job may have changed the database. Until then, undoing the job leaves the database alone.
	Touched bool `json:"touched"`
	transfer.State
}

func openAddition(ctx context.Context, run *jobs.Run) (jobs.Work, error) {
	w, err := openWorker(run)
	if err != nil {
		return jobs.Work{}, err
	}
	a, err := newAddition(ctx, w)
	if err != nil {
		return jobs.Work{}, err
	}
	return jobs.Work{
		Phases: []jobs.Phase{
			{Name: "install", Run: withoutRetry(w.install)},
			{Name: "link", Run: withoutRetry(w.createLink)},
			{Name: probePhase, Run: withoutRetry(w.probeWorkerLink)},
			{Name: "link routing workers", Run: withoutRetry(w.linkRouters)},
			{Name: "share objects", Run: withoutRetry(a.shareObjects)},
			{Name: "copy reference tables", Run: a.copyReferences},
			{Name: "route", Run: func(ctx context.Context) error { return w.switchRouting(ctx, w.routes) }},
			{Name: "activate", Run: a.finish, Final: true},
		},
		Committed: a.committed, Undo: a.undoAddition, Close: a.pipeline.Close,
	}, nil
}

// withoutRetry makes a phase fail instead of waiting for an unreachable node, since someone is waiting for the job's answer.
func withoutRetry(phase func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := phase(ctx); err != nil {
			return &jobs.PermanentError{Err: err}
		}
		return nil
	}
}

// worker is the node that a job adds, removes or switches.
type worker struct {
	run  *jobs.Run
	node cluster.Node
	// routes says that the job makes it a routing worker.
	routes bool
}

func openWorker(run *jobs.Run) (worker, error) {
	s, err := jobs.Spec[spec](run)
	return worker{run: run, node: run.Nodes.Get(s.Node), routes: s.Routing}, err
}

func (w worker) identity() cluster.Identity {
	return cluster.Identity{Cluster: w.run.Cluster.ID, Node: w.node.ID}
}

func (w worker) install(ctx context.Context) error {
	w.run.SetActivity("Creating Shardhelm's schema on %s.", w.node)
	if err := jobs.Save(ctx, w.run, additionCheckpoint{Touched: true}); err != nil {
		return err
	}
	return w.run.On(ctx, w.node, func(conn *cluster.Conn) error {
		former, found, err := cluster.ReadIdentity(ctx, conn)
		if err == nil && found && hasLeft(former, w.run.Cluster, w.run.Nodes) {
			err = dropObjects(ctx, conn, w.run.Cluster, former)
		}
		if err != nil {
			return err
		}
		if err := w.node.Migrate(ctx); err != nil {
			return fmt.Errorf("create Shardhelm's schema: %w", err)
		}
		claimed, err := conn.Q.ClaimIdentity(ctx, queries.ClaimIdentityParams{ClusterID: w.run.Cluster.ID, NodeID: int32(w.node.ID)})
		if err == nil && (cluster.Identity{Cluster: claimed.ClusterID, Node: topology.NodeID(claimed.NodeID)}) != w.identity() {
			return errors.New("the database became a node under another name meanwhile")
		}
		return err
	})
}

func (a *addition) undoAddition(ctx context.Context) error {
	checkpoint, err := jobs.Checkpoint[additionCheckpoint](a.run)
	if err != nil {
		return err
	}
	joined, err := a.pipeline.Committed(ctx)
	if err == nil && joined {
		err = a.retire(ctx)
	}
	if err != nil {
		return err
	}
	if err := a.pipeline.Mover.Unpublish(ctx, lockwait.Default); err != nil {
		return err
	}
	if err := fanout.ForgetPieces(ctx, a.run, nil); err != nil {
		return err
	}
	if checkpoint.Touched {
		if err := a.uninstall(ctx); err != nil {
			return err
		}
	}
	return a.forget(ctx)
}
