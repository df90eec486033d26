package status

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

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
		// Whatever lies beside a placement may be that placement under another name, which is for a drift check to tell.
		if index < len(group.Placements) && group.Placements[index] == node.ID {
			continue
		}
		byTable[name.Name] = append(byTable[name.Name], name)
	}
	if len(byTable) == 0 {
		return nil, nil
	}
	// Counted last: if no job has run since before the sample, then sample and metadata are of one moment.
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
	names := make([]string, len(shards))
	for i, shard := range shards {
		names[i] = shard.String()
		leftover.Bytes += sample.Tables[shard].Bytes
	}
	if unused {
		leftover.Outlook = "No router leads to them, so they stay until an administrator removes them."
		leftover.Fix = "DROP TABLE " + strings.Join(names, ", ") + ";"
	}
	return leftover
}
