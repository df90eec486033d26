package transfer

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rehearsal"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// CheckTargets refuses distributed tables that cannot be streamed from their shards, or be made on some workers.
func CheckTargets(ctx context.Context, c *cluster.Cluster, members ddl.Family, workers cluster.Nodes) error {
	problems := mover.CheckSources(members)
	for _, worker := range workers {
		found, err := cluster.Query(ctx, c, worker, func(q *queries.Queries) ([]verdict.Problem, error) {
			return checkTarget(ctx, c.Queries, q, worker.Name, members)
		})
		if err != nil {
			return err
		}
		problems = append(problems, found...)
	}
	if len(problems) > 0 {
		return verdict.Refuse(problems...)
	}
	return rehearsal.New(members, nil).OnWorkers(ctx, c, workers)
}

// checkTarget refuses a worker on which the members' rows or columns would mean something else.
func checkTarget(ctx context.Context, coordinator, worker *queries.Queries, workerName string, members ddl.Family) ([]verdict.Problem, error) {
	problems, err := rules.CompareLocales(ctx, coordinator, worker, workerName)
	if err != nil {
		return nil, err
	}
	for _, m := range members.Roots() {
		reserved, err := rules.CheckReservedColumns(ctx, coordinator, worker, workerName, m.Name, catalog.ColumnNames(m.Def.Columns))
		if err != nil {
			return nil, err
		}
		problems = append(problems, reserved...)
	}
	return problems, nil
}
