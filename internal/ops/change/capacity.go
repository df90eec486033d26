package change

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// coordinatorConnections counts a step's lane on the coordinator and the connection that decides its commit.
	coordinatorConnections = 2
	measureTimeout         = 10 * time.Second
)

// capacityNeeds returns the least that each node must have for the most demanding of some steps.
func capacityNeeds(nodes cluster.Nodes, steps ...step) []capacity.Need {
	var all []capacity.Need
	for _, node := range nodes {
		need := capacity.Need{Node: node}
		for _, st := range steps {
			locks, works := st.Locks[node.ID]
			if node.ID == topology.CoordinatorID {
				need.Connections, works = coordinatorConnections, len(st.workers()) > 0
			}
			if works {
				need.Connections = max(need.Connections, 1)
			}
			if works && st.Kind == Atomic {
				need.Prepared = 1
			}
			need.Locks = max(need.Locks, locks)
		}
		if need.Connections > 0 {
			all = append(all, need)
		}
	}
	return all
}

// sizes holds the bytes of each table's placements, by table and shard index.
// A reference table's copies are all under index 0.
type sizes map[int32]map[int]int64

func (s sizes) ofTable(id int32) (bytes int64) {
	for _, shard := range s[id] {
		bytes += shard
	}
	return bytes
}

// empty reports whether every placement of some tables was measured, and holds nothing.
func (s sizes) empty(tables topology.Tables) bool {
	return !slices.ContainsFunc(tables, func(t topology.Table) bool {
		return !t.Partitioned && (len(s[t.ID]) < max(1, t.Shards) || s.ofTable(t.ID) > 0)
	})
}

// measureSizes asks the workers for the size of some tables. Sizes only inform a
// plan and arrange the work, so a worker that does not answer is left out.
func measureSizes(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes, tables topology.Tables) sizes {
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	found := sizes{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, t := range tables {
		found[t.ID] = map[int]int64{}
	}
	for _, node := range nodes.Workers() {
		asking.Go(func() {
			for _, t := range tables {
				rows, err := measureOn(ctx, c, node, t)
				if err != nil {
					return
				}
				mu.Lock()
				for _, row := range rows {
					_, index, _, _ := ddl.ParseShardSchema(row.Schema)
					found[t.ID][index] += row.Bytes
				}
				mu.Unlock()
			}
		})
	}
	asking.Wait()
	return found
}

func measureOn(ctx context.Context, c *cluster.Cluster, node cluster.Node, t topology.Table) ([]queries.MeasureShardsRow, error) {
	params := queries.MeasureShardsParams{Prefix: ddl.ShardPrefix(t.GroupID), Names: []string{t.Name.Name}}
	if t.Reference() {
		params.Prefix = t.Name.Schema
	}
	rows, err := cluster.Query(ctx, c, node, func(q *queries.Queries) ([]queries.MeasureShardsRow, error) { return q.MeasureShards(ctx, params) })
	return slices.DeleteFunc(rows, func(row queries.MeasureShardsRow) bool {
		_, index, _, _ := ddl.ParseShardSchema(row.Schema)
		return row.Schema != ddl.Shard(t, index).Schema
	}), err
}
