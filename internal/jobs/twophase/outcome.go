package twophase

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

const settlePause = 200 * time.Millisecond

// AwaitOutcome returns whether a step of the job has committed, after waiting until
// none of the job's attempts is in doubt and every node has confirmed. The
// operator's cancel does not end the wait.
func AwaitOutcome(run *jobs.Run, step string) (committed bool, err error) {
	ctx := run.Owned()
	for {
		if committed, settled, err := trySettle(ctx, run, step); settled {
			return committed, err
		} else if err != nil {
			run.SetActivity("Waiting to learn whether the commit went through: %s", pgerr.Describe(err))
		}
		if err := cluster.Sleep(ctx, settlePause); err != nil {
			return false, err
		}
	}
}

func trySettle(ctx context.Context, run *jobs.Run, step string) (committed, settled bool, err error) {
	// An earlier owner's sessions are ended first, so that none of them commits later.
	if err := run.EndFormerSessions(ctx, run.Cluster.Coordinator()); err != nil {
		return false, false, err
	}
	report, err := recoverPrefix(ctx, run.Cluster, run.Prefix())
	if err == nil {
		err = report.Unreached[topology.CoordinatorID]
	}
	if err != nil || slices.ContainsFunc(report.Found, func(d InDoubt) bool { return d.Decision == Undecided }) {
		return false, false, err
	}
	if len(report.Pending) > 0 {
		showPending(run, report.Pending)
		return false, false, nil
	}
	// A step that commits on the coordinator alone holds this lock until its outcome is visible.
	if idle, err := run.Cluster.Queries.TryShareUntilCommit(ctx, StepLock(run)); err != nil || !idle {
		return false, false, err
	}
	committed, err = run.Cluster.Queries.StepCommitted(ctx, queries.StepCommittedParams{JobID: run.ID, Step: step})
	return committed, err == nil, err
}

// StepLock names the advisory lock that a job's transaction on the coordinator must hold while it runs a step.
func StepLock(run *jobs.Run) string { return run.Prefix() + "step" }

func showPending(run *jobs.Run, pending []topology.NodeID) {
	names := make([]string, len(pending))
	for i, id := range pending {
		names[i] = run.Nodes.Get(id).Name
	}
	noun := "worker"
	if len(pending) > 1 {
		noun = "workers"
	}
	run.SetActivity("The step is committed, %d %s pending: %s.", len(pending), noun, strings.Join(names, ", "))
}
