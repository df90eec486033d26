package capacity

import (
	"context"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

const measureTimeout = 5 * time.Second

// Headroom holds a node's limits, and how much of each is used by anything other than this cluster's jobs.
type Headroom queries.MeasureHeadroomRow

// Readings holds measurements of some nodes' headroom, which may still be running.
type Readings struct {
	cluster *cluster.Cluster
	byNode  map[topology.NodeID]*reading
}

type reading struct {
	done     chan struct{}
	headroom Headroom
	err      error
}

// Read starts to ask nodes for their headroom, so that a caller can meanwhile work out what it needs.
func Read(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes) Readings {
	readings := Readings{cluster: c, byNode: map[topology.NodeID]*reading{}}
	for _, node := range nodes {
		r := &reading{done: make(chan struct{})}
		readings.byNode[node.ID] = r
		go func() {
			defer close(r.done)
			r.headroom, r.err = measureNode(ctx, c, node)
		}()
	}
	return readings
}

func (r *reading) wait(ctx context.Context) (Headroom, error) {
	select {
	case <-r.done:
		return r.headroom, r.err
	case <-ctx.Done():
		return Headroom{}, context.Cause(ctx)
	}
}

func measureNode(ctx context.Context, c *cluster.Cluster, node cluster.Node) (Headroom, error) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	row, err := cluster.Query(ctx, c, node, func(q *queries.Queries) (queries.MeasureHeadroomRow, error) {
		return q.MeasureHeadroom(ctx, c.JobPrefix())
	})
	return Headroom(row), err
}

// FreeConnections returns how many connections jobs may use. A tenth of max_connections is left to the application.
func (h Headroom) FreeConnections() int {
	reserve := max(2, h.MaxConnections/10)
	return int(max(0, min(h.MaxConnections-h.ReservedConnections-h.OtherConnections-reserve, h.FreeUnderLimits)))
}

// FreePrepared returns how many prepared transactions jobs may use.
func (h Headroom) FreePrepared() int { return int(max(0, h.MaxPrepared-h.OtherPrepared)) }

// LockTable returns the number of entries in the server's lock table.
func (h Headroom) LockTable() int { return int(h.MaxLocks) * h.lockHolders() }

func (h Headroom) lockHolders() int { return int(h.MaxBackends + h.MaxPrepared) }
