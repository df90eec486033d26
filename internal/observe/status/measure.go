package status

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/observe/monitor"
)

// Measured is a table of the metadata, and the size of its shards if they have all been sampled.
type Measured struct {
	topology.Table
	Size *monitor.Size
}

// Measure returns the tables of the metadata, by their number.
func (s *Reader) Measure(ctx context.Context) (map[int32]Measured, error) {
	known, err := s.inventory(ctx)
	if err != nil {
		return nil, err
	}
	measured := map[int32]Measured{}
	for _, table := range known.tables {
		shards, err := known.shards(ctx, table)
		if err != nil {
			return nil, err
		}
		measured[table.ID] = Measured{Table: table, Size: sum(shards)}
	}
	return measured, nil
}
