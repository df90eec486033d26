package workers

import (
	"context"
	"errors"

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
func (s *Service) Start(ctx context.Context, request Request) (int64, error) {
	plan, err := s.Plan(ctx, request)
	if err != nil {
		return 0, err
	}
	if err := plan.Permit(nil); err != nil {
		return 0, err
	}
	node, err := cluster.Candidate(request.Name, request.URL, request.LinkAddress)
	if err != nil {
		return 0, err
	}
	return jobs.Submit(ctx, s.runner, jobs.Submission[spec]{
		Kind: AddKind, Title: "Add " + request.Name, By: request.By,
		Spec: spec{Routing: request.Routing}, Exclusive: claims(request.Routing),
		Record: func(tx pgx.Tx, spec *spec) (err error) {
			if spec.Node, err = node.Record(ctx, tx); pgerr.HasCode(err, pgerrcode.UniqueViolation) {
				return nameTaken(request.Name).Err()
			}
			return err
		},
	})
}

// claims returns those of a job that adds or removes a worker.
func claims(routing bool) []string {
	if routing {
		return []string{jobs.SharedObjectsClaim, jobs.CopiesClaim, jobs.RoutingClaim}
	}
	return []string{jobs.SharedObjectsClaim, jobs.CopiesClaim}
}

type additionCheckpoint struct {
	// Touched keeps a job that never got to the database from cleaning it.
	Touched bool `json:"touched"`
	transfer.State
}

func openAddition(ctx context.Context, run *jobs.Run) (jobs.Work, error) {
	w, err := openWorker(run)
	if err != nil {
		return jobs.Work{}, err
	}
	s, err := openSupply(ctx, w)
	if err != nil {
		return jobs.Work{}, err
	}
	return jobs.Work{
		Phases: []jobs.Phase{
			{Name: "install", Run: impatient(w.install)},
			{Name: "link", Run: impatient(w.createLink)},
			{Name: probePhase, Run: impatient(w.probeLink)},
			{Name: "link routing workers", Run: impatient(w.linkRouters)},
			{Name: "share objects", Run: impatient(s.shareObjects)},
			{Name: "copy reference tables", Run: s.copyReferences},
			{Name: "route", Run: func(ctx context.Context) error { return w.switchRouting(ctx, w.routes) }},
			{Name: "activate", Run: s.finish, Final: true},
		},
		Committed: s.committed, Undo: s.undoAddition, Close: s.pipeline.Close,
	}, nil
}

// impatient fails where a job would wait for a node to come back: someone is waiting for the answer.
func impatient(phase func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := phase(ctx); err != nil {
			return &jobs.PermanentError{Err: err}
		}
		return nil
	}
}

// worker is the subject of a job.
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
			err = clean(ctx, conn, w.run.Cluster, former)
		}
		if err != nil {
			return err
		}
		if err := w.node.Migrate(ctx); err != nil {
			return err
		}
		claimed, err := conn.Q.ClaimIdentity(ctx, queries.ClaimIdentityParams{ClusterID: w.run.Cluster.ID, NodeID: int32(w.node.ID)})
		if err == nil && (cluster.Identity{Cluster: claimed.ClusterID, Node: topology.NodeID(claimed.NodeID)}) != w.identity() {
			return errors.New("the database became a node under another name meanwhile")
		}
		return err
	})
}

func (s *supply) undoAddition(ctx context.Context) error {
	checkpoint, err := jobs.Checkpoint[additionCheckpoint](s.run)
	if err != nil {
		return err
	}
	joined, err := s.pipeline.Committed(ctx)
	if err == nil && joined {
		err = s.retire(ctx)
	}
	if err != nil {
		return err
	}
	if err := s.pipeline.Mover.Unpublish(ctx, lockwait.Default); err != nil {
		return err
	}
	if err := fanout.ForgetPieces(ctx, s.run, nil); err != nil {
		return err
	}
	if checkpoint.Touched {
		if err := s.dismantle(ctx); err != nil {
			return err
		}
	}
	return s.forget(ctx)
}
