package monitor

import (
	"context"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/generation"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// Identity says whether the database at a node's address is that node, with all its commits.
type Identity struct {
	// Other says that it is empty, or is another node.
	Other bool
	// Generation is zero for the coordinator.
	Generation generation.Reading
}

// Identity returns a node's latest sample, if it has one.
func (m *Monitor) Identity(node topology.NodeID) (identity Identity, sampled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	identity, sampled = m.identities[node]
	return identity, sampled
}

// sampleIdentity also raises a worker's generation. It keeps the former sample if it fails, and the node's Health then has the error.
func (m *Monitor) sampleIdentity(ctx context.Context, node cluster.Node) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	pool, err := m.cluster.ControlPool(ctx, node)
	if err != nil {
		return
	}
	found, _, err := cluster.ReadIdentity(ctx, pool)
	if err != nil && !pgerr.HasCode(err, pgerrcode.InsufficientPrivilege) {
		return
	}
	sample := Identity{Other: found != cluster.Identity{Cluster: m.cluster.ID, Node: node.ID}}
	hasGeneration := !sample.Other && node.ID != topology.CoordinatorID
	if hasGeneration {
		if sample.Generation, err = generation.Read(ctx, m.cluster, node); err != nil {
			return
		}
	}
	m.mu.Lock()
	m.identities[node.ID] = sample
	m.mu.Unlock()
	if hasGeneration {
		_ = m.generations.Raise(ctx, node, sample.Generation) // the next sample tries again
	}
}
