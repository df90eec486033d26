package shardset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	// sampleBytes is about how much a sample reads in all.
	sampleBytes = 64 << 20
	// mostSampledShards bounds the locks that it takes on one worker.
	mostSampledShards = 1000
	sampleLimit       = 3 * time.Second
)

// SampledShard is a shard, and the expression by which to count its rows.
type SampledShard struct {
	Node       topology.NodeID
	Name       sqltext.Name
	Expression string
}

// Count estimates how many rows have one value. NULL is given as that word.
type Count struct {
	Value string `json:"value"`
	Rows  int64  `json:"rows"`
}

// Sample returns each worker's most frequent values, with the most frequent first. The shards have some bytes in all. It returns nothing
// unless every worker answers soon, since a part of a sample would mislead.
func Sample(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes, shards []SampledShard, bytes int64, most int) []Count {
	percent := min(100, 100*sampleBytes/float64(max(1, bytes)))
	reads := map[topology.NodeID][]string{}
	for _, shard := range shards {
		reads[shard.Node] = append(reads[shard.Node], fmt.Sprintf("SELECT (%s)::text FROM %s TABLESAMPLE SYSTEM (%g)", shard.Expression, shard.Name, percent))
		if len(reads[shard.Node]) > mostSampledShards {
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, sampleLimit)
	defer cancel()
	counts := make([][]Count, len(nodes))
	var sampling errgroup.Group
	for i, node := range nodes {
		if len(reads[node.ID]) == 0 {
			continue
		}
		sampling.Go(func() error {
			conn, err := c.Connect(ctx, node, cluster.Session{Name: "shardhelm sample"})
			if err != nil {
				return err
			}
			defer conn.Release(ctx)
			if err := conn.Run(ctx, "BEGIN", sqltext.SetLockTimeout(100*time.Millisecond)); err != nil {
				return err
			}
			rows, _ := conn.Query(ctx, fmt.Sprintf("SELECT coalesce(left(value, 100), 'NULL'), (count(*) * %g)::bigint FROM (%s) AS sampled (value) GROUP BY value "+
				"ORDER BY 2 DESC LIMIT %d", 100/percent, strings.Join(reads[node.ID], " UNION ALL "), most)) // CollectRows reports the error
			counts[i], err = pgx.CollectRows(rows, pgx.RowToStructByPos[Count])
			return err
		})
	}
	if sampling.Wait() != nil {
		return nil
	}
	all := slices.Concat(counts...)
	slices.SortStableFunc(all, func(a, b Count) int { return cmp.Compare(b.Rows, a.Rows) })
	return all
}
