package monitor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/queries"
)

// Health is a node's settings and usage, and what jobs have under way on it.
type Health struct {
	queries.SampleNodeRow
	Node string
	At   time.Time
	// Err is why the node could not be sampled.
	Err error

	// JobObjects are the slots, publications and schemas that jobs have created for their own use.
	JobObjects  []queries.SampleJobObjectsRow
	IndexBuilds []queries.SampleIndexBuildsRow
	// CommitRecords were read before PreparedTransactions. A record that is read later may have
	// been removed with its transactions, which would then seem never to have been decided.
	CommitRecords        []queries.ShardhelmCommitRecord
	PreparedTransactions []queries.SamplePreparedRow
}

func (m *Monitor) sampleHealth(ctx context.Context, node cluster.Node) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	began := time.Now()
	h, err := cluster.Query(ctx, m.cluster, node, func(q *queries.Queries) (Health, error) { return m.readHealth(ctx, q) })
	if err != nil && ctx.Err() != nil {
		err = node.Wrap(pgerr.ErrUnresponsive)
	}
	h.Node, h.At, h.Err = node.Name, began, err
	m.mu.Lock()
	defer m.mu.Unlock()
	m.health[node.ID] = h
}

var errStandby = errors.New("its server is a standby, which takes no writes")

func (m *Monitor) readHealth(ctx context.Context, q *queries.Queries) (h Health, err error) {
	if h.SampleNodeRow, err = q.SampleNode(ctx, m.cluster.JobPrefix()); err != nil {
		return h, err
	}
	if h.Standby {
		return h, errStandby
	}
	if h.JobObjects, err = q.SampleJobObjects(ctx, mover.Prefix(m.cluster)); err != nil {
		return h, err
	}
	if h.IndexBuilds, err = q.SampleIndexBuilds(ctx, m.cluster.JobPrefix()); err != nil || h.Prepared == 0 {
		return h, err
	}
	if h.CommitRecords, err = m.cluster.Queries.ListCommitRecords(ctx); err != nil {
		return h, nil //nolint:nilerr // the coordinator's failure is not this node's, and its own sample reports it
	}
	h.PreparedTransactions, err = q.SamplePrepared(ctx, m.cluster.JobPrefix())
	return h, err
}

// Health returns a node's latest sample, if it has been sampled.
func (m *Monitor) Health(node topology.NodeID) (h Health, sampled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h, sampled = m.health[node]
	return h, sampled
}

// AllHealth returns the latest sample of every node.
func (m *Monitor) AllHealth() []Health {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.health))
}

// IsDown reports whether a node failed its latest sample.
func (m *Monitor) IsDown(node topology.NodeID) bool {
	h, _ := m.Health(node)
	return h.Err != nil
}
