package cutover

import (
	"context"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

// liftTime is how long a job spends on guards; the janitor lifts the rest.
const liftTime = time.Second

// LiftGuards lifts those of the workers' guards that it can within a second.
func LiftGuards(ctx context.Context, run *jobs.Run, workers []topology.NodeID) {
	ctx, cancel := context.WithTimeout(ctx, liftTime)
	defer cancel()
	var lifting sync.WaitGroup
	for _, id := range workers {
		lifting.Go(func() { _ = LiftGuardsOn(ctx, run.Cluster, run.Nodes.Get(id)) })
	}
	lifting.Wait()
}

// LiftGuardsOn removes the guards that no snapshot is old enough to need, since a
// guard stops a direct client's COPY FROM.
func LiftGuardsOn(ctx context.Context, c *cluster.Cluster, worker cluster.Node) error {
	pool, err := c.ControlPool(ctx, worker)
	if err != nil {
		return err
	}
	q := queries.New(pool)
	markers, err := q.ListMarkers(ctx)
	if err != nil {
		return err
	}
	for _, marker := range markers {
		if marker.Needed {
			continue
		}
		if err := lift(ctx, q, marker.Name); err != nil {
			return err
		}
	}
	return nil
}

// lift takes one shard at a time, and leaves a busy one for the next round. The
// marker goes last: a guard without it would refuse every snapshot.
func lift(ctx context.Context, q *queries.Queries, marker string) error {
	shards, err := q.ListGuardedShards(ctx, marker)
	if err != nil {
		return err
	}
	all := true
	for _, shard := range shards {
		gone, err := q.Unguard(ctx, queries.UnguardParams{Shard: shard, Marker: marker})
		if err != nil {
			return err
		}
		all = all && gone
	}
	if !all {
		return nil
	}
	return q.DeleteMarker(ctx, marker)
}
