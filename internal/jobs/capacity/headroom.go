package capacity

import (
	"context"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/queries"
)

const measureTimeout = 5 * time.Second

// Headroom holds a node's limits, and how much of each is used by anything other than this cluster's jobs.
type Headroom queries.MeasureHeadroomRow

type reading struct {
	headroom Headroom
	err      error
}

// measureAll asks the node of each need, all at once.
func measureAll(ctx context.Context, c *cluster.Cluster, needs []Need) []reading {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	readings := make([]reading, len(needs))
	var asking sync.WaitGroup
	for i, need := range needs {
		asking.Go(func() {
			row, err := cluster.Query(ctx, c, need.Node, func(q *queries.Queries) (queries.MeasureHeadroomRow, error) {
				return q.MeasureHeadroom(ctx, c.JobPrefix())
			})
			readings[i] = reading{Headroom(row), err}
		})
	}
	asking.Wait()
	return readings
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
