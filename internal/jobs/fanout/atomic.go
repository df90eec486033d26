package fanout

import (
	"context"
	"maps"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/budget"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/jobs/twophase"
	"github.com/shardhelm/shardhelm/queries"
)

// Step is work that commits on every node or on none.
type Step struct {
	// Name is unique within the job, and has no colon.
	Name  string
	Locks lockwait.Policy
	// Lanes says how many lanes to open on each worker, before any lock is taken.
	// The caller has reserved their connections. A worker left out gets one if it needs it.
	Lanes topology.Counts
	// Prepared is how many prepared transactions each node can hold for jobs, on the nodes where that was measured.
	Prepared topology.Counts
	// Session holds the settings of the coordinator's lane.
	Session cluster.Session
	// Before, if set, runs ahead of each attempt, while no lock is held. It uses up none of the time for retries.
	Before func(context.Context) error
	// Done is the state of the step's placements once it has committed. If it is 0 they are left alone.
	Done jobs.CellState
}

// Atomically runs body and commits it exactly once: a step that an earlier owner of the job has committed is not run again. If
// a lock is not acquired in time, it rolls back on every node and tries again.
func Atomically(ctx context.Context, run *jobs.Run, step Step, body func(context.Context, *Txn) error) error {
	committed, err := Committed(ctx, run, step.Name)
	if err == nil && !committed {
		err = lockwait.Retry(ctx, run, step.Locks, func(watched context.Context, attempt lockwait.Attempt) error {
			return tryStep(watched, run, step, attempt, body)
		})
	}
	if err == nil && step.Done != 0 {
		run.Update(func(p *jobs.Progress) { p.Replace(step.Done, jobs.CellPrepared, jobs.CellRunning, jobs.CellBlocked) })
	}
	return err
}

// Committed reports whether a step of the job has committed.
func Committed(ctx context.Context, run *jobs.Run, step string) (bool, error) {
	if run.Epoch > 1 {
		return twophase.AwaitOutcome(run, step)
	}
	// This is the job's first owner, so no earlier one can have left a transaction in doubt.
	committed, err := run.Cluster.Queries.StepCommitted(ctx, queries.StepCommittedParams{JobID: run.ID, Step: step})
	return committed, run.Cluster.Coordinator().Wrap(err)
}

func tryStep(ctx context.Context, run *jobs.Run, step Step, attempt lockwait.Attempt, body func(context.Context, *Txn) error) error {
	if step.Before != nil {
		if err := attempt.RunUntimed(ctx, step.Before); err != nil {
			return err
		}
	}
	granted, release, err := run.Reserve(ctx, run.Cluster.Prepared, step.demands(run.Cluster.Prepared.Limit()))
	if err != nil {
		return err
	}
	defer release()

	t := &Txn{Attempt: attempt, run: run, lanes: map[topology.NodeID][]*lane{}, routers: map[topology.NodeID][]*lane{}}
	confirmed := false
	if err = t.open(ctx, step.Session, granted); err == nil {
		if err = body(ctx, t); err == nil {
			confirmed, err = t.commit(ctx, step.Name)
		}
	}
	t.close(ctx)
	if t.commitStarted && !confirmed {
		committed, settleErr := twophase.AwaitOutcome(run, step.Name)
		if settleErr != nil || committed {
			return settleErr
		}
	}
	if err != nil && step.Done != 0 {
		run.Update(func(p *jobs.Progress) {
			p.Replace(jobs.CellQueued, jobs.CellPrepared, jobs.CellRunning, jobs.CellBlocked)
		})
	}
	return err
}

func (s Step) demands(limit int) map[topology.NodeID]budget.Demand {
	demands := map[topology.NodeID]budget.Demand{}
	lanes := maps.Clone(s.Lanes)
	if len(lanes) > 0 {
		lanes[topology.CoordinatorID] = 1
	}
	for node, n := range lanes {
		ceiling, measured := s.Prepared[node]
		if !measured {
			ceiling = limit
		}
		demands[node] = budget.Demand{Min: 1, Max: n, Ceiling: ceiling}
	}
	return demands
}
