package readiness

import (
	"context"
	"sync"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

const (
	coordinatorConnections = 5
	workerConnections      = 2
	// locksPerShard is for a shard and its row type. Each index takes one more.
	locksPerShard = 2
)

// measurement is what the nodes have answered, once it is done.
type measurement struct {
	done        sync.WaitGroup
	room        capacity.Report
	replication []verdict.Problem
}

// startMeasuring asks the nodes while the coordinator's catalog is being read. The group must have been chosen.
func (s *survey) startMeasuring(ctx context.Context) error {
	if len(s.members) == 0 {
		return nil
	}
	needs := []capacity.Need{s.coordinatorNeed()}
	shards := s.report.Group.ShardsPerWorker()
	for _, worker := range s.nodes.Workers() {
		needs = append(needs, s.workerNeed(worker, shards[worker.ID]))
	}
	m := &s.measured
	m.done.Go(func() {
		m.room = capacity.Measure(ctx, s.cluster, needs)
		m.replication = m.room.ProbeReplication(ctx, needs[0])
	})
	return nil
}

// checkCapacity compares what the job needs with what the nodes have.
func (s *survey) checkCapacity(ctx context.Context) error {
	s.measured.done.Wait()
	s.report.Room = s.measured.room
	s.report.Capacity = append(s.report.Capacity, s.report.Room.Checks...)
	s.refuse(s.report.Room.Problems...)
	s.refuse(s.measured.replication...)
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
		need.Locks += 2 * relations * len(leaves(m.family))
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
		for _, leaf := range leaves(m.family) {
			need.Locks += placements * (locksPerShard + len(leaf.Indexes))
		}
	}
	return need
}
