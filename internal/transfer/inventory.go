package transfer

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Inventory is where every shard is, and how large it is just now.
type Inventory struct {
	Nodes  cluster.Nodes
	Tables topology.Tables
	Groups map[int32]topology.Group
	// Placements holds one entry for each shard index of each group.
	Placements []Placement
	// TableBytes holds the size of all shards of each table, by the table's ID.
	TableBytes map[int32]int64
}

// Placement is the shards of one group with one index, which always lie together.
type Placement struct {
	Group int32
	Index int
	Node  topology.NodeID
	Bytes int64
}

// TakeInventory asks every worker. If one does not answer, it returns a refusal and notes the error in the report.
func (r *CapacityReport) TakeInventory(ctx context.Context, c *cluster.Cluster) (inv Inventory, err error) {
	if inv.Nodes, err = c.Nodes(ctx); err != nil {
		return inv, err
	}
	if inv.Tables, err = topology.LoadTables(ctx, c.Queries); err != nil {
		return inv, err
	}
	bytes, ids := map[Placement]int64{}, map[sqltext.Name]int32{}
	for _, t := range inv.Tables {
		ids[ddl.Template(t)] = t.ID
	}
	inv.TableBytes, inv.Groups = map[int32]int64{}, map[int32]topology.Group{}
	for _, node := range inv.Nodes.Workers() {
		rows, err := cluster.Query(ctx, c, node, func(q *queries.Queries) ([]queries.MeasureShardsRow, error) {
			return q.MeasureShards(ctx, queries.MeasureShardsParams{Prefix: "shardhelm_shard_", Names: []string{}})
		})
		if err != nil {
			r.Unreachable = err
			return inv, verdict.Problemf("node_unreachable", "Cannot reach %s.", pgerr.Describe(err)).Err()
		}
		for _, row := range rows {
			group, index, schema, _ := ddl.ParseShardSchema(row.Schema)
			inv.TableBytes[ids[sqltext.Name{Schema: ddl.TemplateSchema(schema), Name: row.Name}]] += row.Bytes
			bytes[Placement{Group: group, Index: index, Node: node.ID}] += row.Bytes
		}
	}
	for _, t := range inv.Tables {
		if _, known := inv.Groups[t.GroupID]; known || t.Reference() {
			continue
		}
		if inv.Groups[t.GroupID], err = topology.LoadGroup(ctx, c.Queries, t.GroupID); err != nil {
			return inv, err
		}
		for index, node := range inv.Groups[t.GroupID].Placements {
			placement := Placement{Group: t.GroupID, Index: index, Node: node}
			placement.Bytes = bytes[placement]
			inv.Placements = append(inv.Placements, placement)
		}
	}
	return inv, nil
}
