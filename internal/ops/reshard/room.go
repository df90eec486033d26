package reshard

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// WorkerPlan is what a reshard asks of one worker.
type WorkerPlan struct {
	Name         string `json:"name"`
	FormerShards int    `json:"former_shards"`
	Shards       int    `json:"shards"`
	// Bytes is the room for its new shards, which stand beside the old ones until the end. WALBytes is what its slot retains meanwhile.
	Bytes    int64 `json:"bytes"`
	WALBytes int64 `json:"wal_bytes"`

	id topology.NodeID
}

// Skew is how the rows would spread over the new shards, from a sample.
type Skew struct {
	// Rows holds the estimate for each shard.
	Rows []int64 `json:"rows"`
	// Ratio is the largest shard over the mean.
	Ratio float64 `json:"ratio"`
}

// sourcesOf returns the present shards of some tables.
func sourcesOf(former ddl.Family, groups map[int32]topology.Group) shardset.Sources {
	sources := shardset.Sources{}
	for _, id := range slices.Sorted(maps.Keys(groups)) {
		members := former.Where(func(m ddl.Member) bool { return m.GroupID == id })
		for index, node := range groups[id].Placements {
			sources.Add(node, members, index)
		}
	}
	return sources
}

// checkNodes measures the nodes' capacity. Each worker that has old shards streams to every worker that gets new ones.
func (p *Plan) checkNodes(ctx context.Context, c *cluster.Cluster, r Request) error {
	sources, next, tables := sourcesOf(p.former, p.groups), p.target.ShardsPerWorker(), len(p.former)
	needs := map[topology.NodeID]capacity.Need{}
	coordinator := capacity.Need{Connections: 2, Prepared: 1}
	for _, m := range p.former.Leaves() {
		coordinator.Locks += 4*ddl.RouterRelations(m.Shards) + ddl.RouterRelations(p.Shards)
	}
	needs[topology.CoordinatorID] = coordinator
	for _, node := range p.inventory.Nodes.Workers() {
		w := WorkerPlan{Name: node.Name, FormerShards: len(sources[node.ID]), Shards: next[node.ID], id: node.ID}
		if w.FormerShards+w.Shards == 0 {
			continue
		}
		need := transfer.SourceNeed(node, (w.FormerShards+w.Shards)*tables, r.Verify)
		if w.FormerShards == 0 {
			need.Slots = 0
		}
		if w.Shards > 0 {
			need.Connections += len(sources)
		}
		p.Workers, needs[node.ID] = append(p.Workers, w), need
	}
	if need := shardset.SteadyConnections(len(sources)); need > c.Connections.Limit() {
		p.Problems = append(p.Problems, verdict.Problemf("connections", "Rows come from %d workers at once, which takes %d connections on each, "+
			"and jobs may hold %d. Raise the console's --max-connections.", len(sources), need, c.Connections.Limit()))
	}
	p.sizeWorkers()
	for _, w := range p.Workers {
		if w.WALBytes > r.Limits.WALBytes && r.Limits.WALBytes > 0 {
			p.Problems = append(p.Problems, verdict.Problemf("wal_ceiling", "%s retains the WAL of its new shards until they are filled: about %d MB, "+
				"over the ceiling of %d MB. Raise that, if its disk has the room.", w.Name, w.WALBytes>>20, r.Limits.WALBytes>>20).At("max_wal_mb"))
		}
	}
	p.Measure(ctx, c, p.inventory.Nodes, needs)
	if len(p.Problems) > 0 {
		return nil
	}
	return sources.RefuseDrift(ctx, c, p.inventory.Nodes)
}

// sizeWorkers shares the tables' bytes out by the skew, or evenly if that is not known.
func (p *Plan) sizeWorkers() {
	shares, total := map[topology.NodeID]float64{}, 0.0
	for index, node := range p.target.Placements {
		share := 1.0
		if p.Skew != nil {
			share = float64(p.Skew.Rows[index])
		}
		shares[node], total = shares[node]+share, total+share
	}
	for i := range p.Workers {
		w := &p.Workers[i]
		if w.Bytes = int64(float64(p.Bytes) * shares[w.id] / total); w.FormerShards > 0 {
			w.WALBytes = w.Bytes
		}
	}
}

func (p *Plan) estimateSkew(ctx context.Context, c *cluster.Cluster) *Skew {
	var shards []shardset.SampledShard
	for i, m := range p.former {
		next := p.next[i]
		for index, node := range p.groups[m.GroupID].Placements {
			if !m.Partitioned {
				shards = append(shards, shardset.SampledShard{
					Node: node, Name: ddl.Shard(m.Table, index), Expression: next.KeyType.Expression(sqltext.Ident(next.Key), p.Shards),
				})
			}
		}
	}
	skew, total := &Skew{Rows: make([]int64, p.Shards)}, int64(0)
	for _, count := range shardset.Sample(ctx, c, p.inventory.Nodes, shards, p.Bytes, p.Shards) {
		if index, err := strconv.Atoi(count.Value); err == nil {
			skew.Rows[index], total = skew.Rows[index]+count.Rows, total+count.Rows
		}
	}
	if total == 0 {
		return nil
	}
	skew.Ratio = float64(slices.Max(skew.Rows)) * float64(p.Shards) / float64(total)
	return skew
}
