package readiness

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
)

const (
	coordinatorConnections = 5
	workerConnections      = 2
	// locksPerShard counts the locks on a shard and on its row type. Each index takes one more.
	locksPerShard = 2
)

// checkCapacity compares what the job needs with what the nodes have. The group must have been chosen.
func (s *survey) checkCapacity(ctx context.Context) error {
	if len(s.members) == 0 {
		return nil
	}
	needs := []capacity.Need{s.coordinatorNeed()}
	shards := s.report.Group.ShardsPerWorker()
	for _, worker := range s.nodes.Workers() {
		needs = append(needs, s.workerNeed(worker, shards[worker.ID]))
	}
	s.report.Resources = capacity.Measure(ctx, s.cluster, needs)
	replication := s.report.Resources.ProbeReplication(ctx, needs[0])
	s.report.Capacity = append(s.report.Capacity, s.report.Resources.Checks...)
	s.refuse(slices.Concat(s.report.Resources.Problems, replication)...)
	return ctx.Err()
}

func (s *survey) coordinatorNeed() capacity.Need {
	need := capacity.Need{Node: s.cluster.Coordinator(), Connections: coordinatorConnections, Prepared: 1}
	switch {
	case s.report.Empty:
	case s.Verify:
		need.Slots = 2
	default:
		need.Slots = 1
	}
	for _, m := range s.members {
		relations := 1
		if !m.Reference() {
			relations = ddl.RouterRelations(s.report.Shards)
		}
		need.Locks += 2 * relations * len(ordinaryTables(m.family))
	}
	return need
}

func (s *survey) workerNeed(worker cluster.Node, shards int) capacity.Need {
	need := capacity.Need{Node: worker, Connections: workerConnections, Prepared: 1}
	if worker.Routing {
		need.Prepared++
	}
	for _, m := range s.members {
		placements := shards
		if m.Reference() {
			placements = 1
		}
		for _, leaf := range ordinaryTables(m.family) {
			need.Locks += placements * (locksPerShard + len(leaf.Def.Indexes))
		}
	}
	return need
}
