package janitor

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/queries"
)

// liftGuards removes the guards that no snapshot is old enough to need, since a
// guard stops a direct client's COPY FROM.
func (j *Janitor) liftGuards(ctx context.Context, worker cluster.Node) error {
	pool, err := j.cluster.Control(ctx, worker)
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
