package transfer

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// CodeLocked is the code of the problem that a table could not be read in time. It passes by itself.
const CodeLocked = "table_locked"

const (
	// sourceConnections stream, take a snapshot and lock.
	sourceConnections = 3
	// locksPerShard allows for a few indexes.
	locksPerShard = 6
)

// CapacityReport is the verdict of a plan, with the measurements that it rests on.
type CapacityReport struct {
	verdict.Verdict
	Capacity []capacity.Check `json:"capacity"`
	// Unreachable is the error of a node that did not answer, if any.
	Unreachable error `json:"-"`
}

// SourceNeed returns what a worker needs to be the source of some shards.
func SourceNeed(node cluster.Node, shards int, verify bool) capacity.Need {
	need := capacity.Need{Node: node, Connections: sourceConnections, Prepared: 1, Locks: shards * locksPerShard, Slots: 1}
	if verify {
		need.Slots++
	}
	return need
}

// Measure checks the nodes' capacity. Each routing worker needs a lane beside what is listed for it.
func (r *CapacityReport) Measure(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes, needs map[topology.NodeID]capacity.Need) {
	var list []capacity.Need
	for _, node := range nodes {
		need, listed := needs[node.ID]
		if need.Node = node; node.Routing {
			need.Connections++
			need.Prepared++
		}
		if listed || node.Routing {
			list = append(list, need)
		}
	}
	report := capacity.Measure(ctx, c, list)
	r.Capacity, r.Unreachable = report.Checks, report.Unreachable
	r.Problems = append(r.Problems, report.Problems...)
	for _, need := range list {
		r.Problems = append(r.Problems, report.ProbeReplication(ctx, need)...)
	}
}

// Err is for a job that checks again as it starts. An unreachable node comes back as its own error, so that the job waits for it.
func (r CapacityReport) Err() error { return cmp.Or(r.Unreachable, verdict.Refuse(r.Problems...)) }

// Recheck refuses a job for the problems that look finds as the job starts. It waits for a locked table or an unreachable node.
func Recheck(ctx context.Context, run *jobs.Run, policy lockwait.Policy, look func(context.Context) ([]verdict.Problem, error)) error {
	return lockwait.Retry(ctx, run, policy, func(ctx context.Context, _ lockwait.Attempt) error {
		problems, err := look(ctx)
		if i := slices.IndexFunc(problems, func(p verdict.Problem) bool { return p.Code == CodeLocked }); i >= 0 && err == nil {
			return &lockwait.RetryError{Reason: problems[i].Message}
		}
		return cmp.Or(err, verdict.Refuse(problems...))
	})
}
