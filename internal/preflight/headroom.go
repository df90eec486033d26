package preflight

import (
	"context"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/queries"
)

const measureTimeout = 5 * time.Second

// Headroom is a node's limits, and what others than this cluster's jobs use of them.
type Headroom queries.MeasureHeadroomRow

// Readings holds, for each of some nodes, the wait for its headroom.
type Readings map[cluster.NodeID]func() (Headroom, error)

// Read starts to ask nodes for their headroom, so that a caller can meanwhile work out what it needs.
func Read(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes) Readings {
	readings := Readings{}
	for _, node := range nodes {
		reading := sync.OnceValues(func() (Headroom, error) { return measureNode(ctx, c, node) })
		readings[node.ID] = reading
		go func() { _, _ = reading() }()
	}
	return readings
}

func measureNode(ctx context.Context, c *cluster.Cluster, node cluster.Node) (Headroom, error) {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	row, err := cluster.Ask(ctx, c, node, func(q *queries.Queries) (queries.MeasureHeadroomRow, error) {
		return q.MeasureHeadroom(ctx, c.JobPrefix())
	})
	if node.ID != cluster.CoordinatorID {
		// What an earlier job has left warm is room for the next.
		spares := int32(c.Spares(node))
		row.OtherConnections, row.FreeUnderLimits = row.OtherConnections-spares, row.FreeUnderLimits+spares
	}
	return Headroom(row), err
}

// FreeConnections is what jobs may use, after a tenth is left to the application.
func (h Headroom) FreeConnections() int {
	reserve := max(2, h.MaxConnections/10)
	return int(max(0, min(h.MaxConnections-h.ReservedConnections-h.OtherConnections-reserve, h.FreeUnderLimits)))
}

// FreePrepared is the prepared transactions that jobs may use.
func (h Headroom) FreePrepared() int { return int(max(0, h.MaxPrepared-h.OtherPrepared)) }

// LockTable is the size of the lock table.
func (h Headroom) LockTable() int { return int(h.MaxLocks) * h.lockHolders() }

func (h Headroom) lockHolders() int { return int(h.MaxBackends + h.MaxPrepared) }
