package monitor

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

// sampleSessions discards the old sample if it cannot take a new one, since that could show a deadlock that is over.
func (m *Monitor) sampleSessions(ctx context.Context, node cluster.Node) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	rows, err := cluster.Query(ctx, m.cluster, node, func(q *queries.Queries) ([]queries.SampleSessionsRow, error) {
		return q.SampleSessions(ctx)
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.ContainsFunc(rows, IsBlocked) || slices.ContainsFunc(m.sessions[node.ID], IsBlocked) {
		m.runner.Changes.Raise()
	}
	if m.sessions[node.ID] = rows; err != nil {
		delete(m.sessions, node.ID)
	}
}

// IsBlocked reports whether a session waits for another's lock.
func IsBlocked(session queries.SampleSessionsRow) bool { return len(session.Blockers) > 0 }

// Sessions returns a node's sessions, unless its latest sample has failed.
func (m *Monitor) Sessions(node topology.NodeID) (sessions []queries.SampleSessionsRow, sampled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sessions, sampled = m.sessions[node]
	return sessions, sampled
}
