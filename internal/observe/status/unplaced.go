package status

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/observe/monitor"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// unplacedShards returns, table by table, what a worker holds of shards that the metadata does not put there.
func (v *inventory) unplacedShards(ctx context.Context, node cluster.Node) ([]Leftover, error) {
	sample := v.samples.Sizes(node.ID)
	byTable := map[string][]sqltext.Name{}
	for name := range sample.Tables {
		groupID, index, _, isShard := ddl.ParseShardSchema(name.Schema)
		if !isShard {
			continue
		}
		group, err := v.group(ctx, groupID)
		if err != nil {
			return nil, err
		}
		// Any table in a placement's schema may be that placement under another name. Only a drift check can tell, so it is not
		// listed.
		if index < len(group.Placements) && group.Placements[index] == node.ID {
			continue
		}
		byTable[name.Name] = append(byTable[name.Name], name)
	}
	if len(byTable) == 0 {
		return nil, nil
	}
	// The jobs are counted last. If none has run since before the sample, the sample and the metadata describe the same state.
	now, err := v.cluster.Queries.CountJobs(ctx)
	var leftovers []Leftover
	for _, table := range slices.Sorted(maps.Keys(byTable)) {
		leftovers = append(leftovers, unplaced(node, sample, byTable[table], now == sample.Jobs && now.Unfinished == 0))
	}
	return leftovers, err
}

func unplaced(node cluster.Node, sample monitor.Sizes, shards []sqltext.Name, unused bool) Leftover {
	slices.SortFunc(shards, func(a, b sqltext.Name) int { return cmp.Compare(a.Schema, b.Schema) })
	leftover := Leftover{
		Node: node.Name, Kind: "shards without a placement", Name: sqltext.Ident(shards[0].Name),
		Outlook: "A job may be filling or removing them. Look again once no job is running.",
	}
	for _, shard := range shards {
		leftover.Bytes += sample.Tables[shard].Bytes
	}
	if unused {
		leftover.Outlook = "No router leads to them, so they stay until an administrator removes them."
		leftover.Fix = ddl.DropLeftoverShards(shards) + ";"
	}
	return leftover
}
