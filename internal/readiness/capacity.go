package readiness

import (
	"context"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/layout"
	"github.com/shardhelm/shardhelm/internal/preflight"
	"github.com/shardhelm/shardhelm/internal/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

const (
	coordinatorConnections = 5
	workerConnections      = 2
	// locksPerShard is for a shard and its row type. Each index takes one more.
	locksPerShard = 2
)

// measureCapacity compares what the job needs with what the nodes have.
func (s *survey) measureCapacity(ctx context.Context) error {
	if len(s.members) == 0 {
		return nil
	}
	needs := []preflight.Need{s.coordinatorNeed()}
	shards := s.report.Group.ShardsPerWorker()
	for _, worker := range s.nodes.Workers() {
		needs = append(needs, s.workerNeed(worker, shards[worker.ID]))
	}
	s.report.Room = preflight.Measure(ctx, s.cluster, needs)
	s.report.Capacity = append(s.report.Capacity, s.report.Room.Checks...)
	s.refuse(s.report.Room.Problems...)
	if room, measured := s.report.Room.Headroom[cluster.CoordinatorID]; measured && needs[0].Slots > 0 && room.UsedSenders < room.MaxSenders {
		s.probeReplication(ctx)
	}
	return ctx.Err()
}

func (s *survey) coordinatorNeed() preflight.Need {
	need := preflight.Need{Node: s.cluster.Coordinator(), Connections: coordinatorConnections, Prepared: 1}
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
			relations = layout.RouterRelations(s.report.Shards)
		}
		need.Locks += 2 * relations * len(leaves(m.family))
	}
	return need
}

func (s *survey) workerNeed(worker cluster.Node, shards int) preflight.Need {
	need := preflight.Need{Node: worker, Connections: workerConnections, Prepared: 1}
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

// probeReplication opens a replication connection: on a managed service, a role's flags do not tell whether it may.
func (s *survey) probeReplication(ctx context.Context) {
	conn, err := s.cluster.Coordinator().Connect(ctx, cluster.Session{Name: "shardhelm readiness", Replication: true})
	switch role := sqltext.Ident(s.server.Role); {
	case err == nil:
		conn.Release(ctx)
	case cluster.HasCode(err, pgerrcode.InsufficientPrivilege):
		s.refuse(verdict.Problemf("replication_right", "Role %s may not stream changes from the coordinator. "+
			"On a managed service, grant it the service's replication role instead.", role).WithAdminFix("ALTER ROLE " + role + " REPLICATION;"))
	default:
		s.refuse(verdict.Problemf("replication_connection", "A replication connection fails, perhaps at a connection pooler: %s.", cluster.Describe(err)))
	}
}
