package change

import (
	"context"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// keywordTimeout bounds the wait for the workers' keywords, during which the step holds its locks.
const keywordTimeout = 1500 * time.Millisecond

// checkReserved refuses new names for a table's columns that only a worker's newer PostgreSQL reserves.
func (op *operation) checkReserved(ctx context.Context, table topology.Table, columns ...string) error {
	if !slices.ContainsFunc(columns, sqltext.IsKeyword) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, keywordTimeout)
	defer cancel()
	for _, worker := range op.nodes.Workers() {
		problems, err := cluster.Query(ctx, op.cluster, worker, func(q *queries.Queries) ([]verdict.Problem, error) {
			return rules.CheckReservedColumns(ctx, op.q, q, worker.Name, table.Name, columns)
		})
		if err != nil {
			return refusef("node_unreachable", "cannot check which words are reserved on %s.", pgerr.Describe(err))
		}
		if len(problems) > 0 {
			// The problem's fix is for a column that exists.
			return problems[0].WithFix("").Err()
		}
	}
	return nil
}
