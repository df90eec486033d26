package move

import (
	"context"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
)

// checkMoves refuses moves whose tables cannot be streamed from their workers, or made on their new ones.
func checkMoves(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes, tables topology.Tables, moves []Move) error {
	targets := map[int32]cluster.Nodes{}
	for _, m := range moves {
		if !slices.Contains(targets[m.Group].IDs(), m.To) {
			targets[m.Group] = append(targets[m.Group], nodes.Get(m.To))
		}
	}
	for _, group := range slices.Sorted(maps.Keys(targets)) {
		members, err := shardset.PeekTemplates(ctx, c, tables.Where(func(t topology.Table) bool { return t.GroupID == group }))
		if err != nil {
			return err
		}
		if err := transfer.CheckTargets(ctx, c, members, targets[group]); err != nil {
			return err
		}
	}
	return nil
}
