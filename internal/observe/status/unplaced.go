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
	if err != nil {
		return nil, err
	}
	var leftovers []Leftover
	for _, table := range slices.Sorted(maps.Keys(byTable)) {
		leftover := unplaced(node, sample, byTable[table])
		if now == sample.Jobs && now.Unfinished == 0 {
			if err := v.advise(ctx, &leftover, byTable[table]); err != nil {
				return nil, err
			}
		}
		leftovers = append(leftovers, leftover)
	}
	return leftovers, nil
}

const mayBeOnlyCopy = "No router leads there, but it may hold the only copy of some rows. Keep it until you have compared it with the table."

// advise offers to drop shards only if it is known how they came to be left: a job gave their worker up, no node has lost a commit,
// and each is also where the metadata puts it.
func (v *inventory) advise(ctx context.Context, leftover *Leftover, shards []sqltext.Name) error {
	leftover.Outlook = mayBeOnlyCopy
	abandoned, err := v.cluster.Queries.AnyJobAbandoned(ctx)
	if err != nil || !abandoned {
		return err
	}
	if whole, err := v.nothingLost(ctx); err != nil || !whole {
		return err
	}
	for _, shard := range shards {
		groupID, index, _, _ := ddl.ParseShardSchema(shard.Schema)
		if placements := v.groups[groupID].Placements; index >= len(placements) || v.samples.SizeOf(placements[index], shard) == nil {
			return nil
		}
	}
	leftover.Outlook, leftover.Fix = "No router leads to them, so they stay until an administrator removes them.", ddl.DropLeftoverShards(shards)+";"
	return nil
}

// nothingLost reports whether every node is known to have all its commits.
func (v *inventory) nothingLost(ctx context.Context) (bool, error) {
	accepted, err := v.cluster.Queries.AnyLossAccepted(ctx)
	return err == nil && !accepted && !slices.ContainsFunc(v.nodes, func(node cluster.Node) bool {
		identity, sampled := v.samples.Identity(node.ID)
		return !sampled || identity.Other || !identity.Generation.Agrees()
	}), err
}

func unplaced(node cluster.Node, sample monitor.Sizes, shards []sqltext.Name) Leftover {
	slices.SortFunc(shards, func(a, b sqltext.Name) int { return cmp.Compare(a.Schema, b.Schema) })
	leftover := Leftover{
		Node: node.Name, Kind: "shards without a placement", Name: sqltext.Ident(shards[0].Name),
		Outlook: "A job may be filling or removing them. Look again once no job is running.",
	}
	for _, shard := range shards {
		leftover.Bytes += sample.Tables[shard].Bytes
	}
	return leftover
}
