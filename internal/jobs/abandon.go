package jobs

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

// Abandoned reports whether the operator has told the job's clean-up to skip a worker.
func (r *Run) Abandoned(node topology.NodeID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(r.abandoned, node)
}

// abandonUnreachable is called after the clean-up has failed. If the operator has asked for it, it marks the workers that do
// not answer as abandoned. A worker that is gone for good would otherwise keep the job and its claims forever, and only the
// operator can know that it will not return.
func (r *Run) abandonUnreachable(ctx context.Context) {
	r.Update(func(p *Progress) { p.Stuck = true })
	if asked, err := r.Cluster.Queries.AbandonRequested(ctx, r.ID); err != nil || !asked {
		return
	}
	for _, node := range r.Nodes.Workers() {
		if r.Abandoned(node.ID) {
			continue
		}
		_, err := cluster.Query(ctx, r.Cluster, node, func(q *queries.Queries) (bool, error) { return q.HasIdentityTable(ctx) })
		if err != nil && ctx.Err() == nil {
			r.Note("At the operator's request, whatever the job has made on %s stays there", node)
			r.mu.Lock()
			r.abandoned = append(r.abandoned, node.ID)
			r.mu.Unlock()
		}
	}
}
