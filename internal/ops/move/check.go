package move

import (
	"context"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rehearsal"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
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
		problems := mover.CheckSources(members)
		for _, worker := range targets[group] {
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
		if err := rehearsal.New(members, nil).OnWorkers(ctx, c, targets[group]); err != nil {
			return err
		}
	}
	return nil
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
