package drift

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// compareWorker returns the ways in which a worker gives a table's definition or rows another meaning than the coordinator does.
func compareWorker(ctx context.Context, coordinator *queries.Queries, worker *cluster.Conn, s site, locale []verdict.Problem) (patch, error) {
	p, root := patch{site: s}, s.root()
	reserved, err := rules.CheckReservedColumns(ctx, coordinator, worker.Q, s.node.Name, root.Name, catalog.ColumnNames(root.Def.Columns))
	if err != nil {
		return p, err
	}
	for _, problem := range reserved {
		p.differences = append(p.differences, difference{
			table: root.Name, message: "A column's name is a reserved word here.", obstacle: problem.Message, advice: problem.Fix,
		})
	}
	for _, problem := range locale {
		p.differences = append(p.differences, difference{
			table: root.Name, message: "The database treats text in another way than the coordinator's.", obstacle: problem.Message + " Then move the shards there.",
		})
	}
	if s.misread == nil {
		return p, nil
	}
	copies, err := sharedobj.FindMisread(ctx, worker.Q, s.misread.objects)
	for _, copied := range copies {
		p.differences = append(p.differences, difference{
			table: root.Name, message: fmt.Sprintf("The copy of %s was made without an extension's schema on the search path.", copied.Object),
			fixes: []fix{{stage: addParts, statements: copied.Repair}},
		})
	}
	return p, err
}
