package distribute

import (
	"cmp"
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

const (
	// sourceConnections stream, take a snapshot and lock.
	sourceConnections = 3
	// locksPerShard allows for a few indexes.
	locksPerShard = 6
)

// Outlook is the part that the plans of moves and undistributions share.
type Outlook struct {
	verdict.Verdict
	Capacity []capacity.Check `json:"capacity"`
	// unreachable is the error of a node that did not answer, if any.
	unreachable error
}

func sourceNeed(node cluster.Node, shards int, verify bool) capacity.Need {
	need := capacity.Need{Node: node, Connections: sourceConnections, Prepared: 1, Locks: shards * locksPerShard, Slots: 1}
	if verify {
		need.Slots++
	}
	return need
}

// measure checks the nodes' room. Each routing worker needs a lane beside what is listed for it.
func (o *Outlook) measure(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes, needs map[topology.NodeID]capacity.Need) {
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
	o.Capacity, o.unreachable = report.Checks, report.Unreachable
	o.Problems = append(o.Problems, report.Problems...)
	for _, need := range list {
		o.Problems = append(o.Problems, report.ProbeReplication(ctx, need)...)
	}
}

// permit is for a job that checks again: it waits for a node that is away.
func (o Outlook) permit() error { return cmp.Or(o.unreachable, verdict.Refuse(o.Problems...)) }

// judge refuses a job for the problems that look finds, but waits out a locked table or a node that is away.
func judge(ctx context.Context, run *jobs.Run, policy lockwait.Policy, look func(context.Context) ([]verdict.Problem, error)) error {
	return lockwait.Retry(ctx, run, policy, func(ctx context.Context, _ lockwait.Attempt) error {
		problems, err := look(ctx)
		if i := slices.IndexFunc(problems, func(p verdict.Problem) bool { return p.Code == readiness.CodeLocked }); i >= 0 && err == nil {
			return &lockwait.AgainError{Reason: problems[i].Message}
		}
		return cmp.Or(err, verdict.Refuse(problems...))
	})
}
