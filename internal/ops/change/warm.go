package change

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// leastShardsToWarm is where warming lanes becomes worth its round trip.
const leastShardsToWarm = 100

// warm has the workers' lanes load the definitions of some tables' shards, which
// is about a quarter of what a change of their catalogs costs them.
func (s *session) warm(ctx context.Context, txn *fanout.Txn, tables topology.Tables) error {
	tables = tables.Where(func(t topology.Table) bool { return t.Shards >= leastShardsToWarm })
	if len(tables) == 0 {
		return nil
	}
	placements := make([][]topology.NodeID, len(tables))
	for i, t := range tables {
		if err := s.loadGroup(ctx, t); err != nil {
			return err
		}
		placements[i] = s.placements(t)
	}
	txn.Warm(ctx, s.workers, func(worker topology.NodeID) string {
		var shards []sqltext.Name
		for i, t := range tables {
			for index, node := range placements[i] {
				if node == worker {
					shards = append(shards, ddl.Shard(t, index))
				}
			}
		}
		return ddl.LoadDefinitions(shards)
	})
	return nil
}
