package compare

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

// CheckWorker returns the ways in which a worker gives a table's definition or rows another meaning than the coordinator does.
func CheckWorker(ctx context.Context, coordinator *queries.Queries, worker *cluster.Conn, s Site, locale []verdict.Problem) (Result, error) {
	p, root := Result{Site: s}, s.Root()
	reserved, err := rules.CheckReservedColumns(ctx, coordinator, worker.Q, s.Node.Name, root.Name, catalog.ColumnNames(root.Def.Columns))
	if err != nil {
		return p, err
	}
	for _, problem := range reserved {
		p.Differences = append(p.Differences, Difference{
			Table: root.Name, Message: "A column's name is a reserved word here.", obstacle: problem.Message, advice: problem.Fix,
		})
	}
	for _, problem := range locale {
		p.Differences = append(p.Differences, Difference{
			Table: root.Name, Message: "The database treats text in another way than the coordinator's.", obstacle: problem.Message + " Then move the shards there.",
		})
	}
	if s.format1Faults == nil {
		return p, nil
	}
	copies, err := sharedobj.FindFaultyCopies(ctx, worker.Q, s.format1Faults.objects)
	for _, copied := range copies {
		p.Differences = append(p.Differences, Difference{
			Table: root.Name, Message: fmt.Sprintf("The copy of %s was made without an extension's schema on the search path.", copied.Object),
			fixes: []fix{{stage: addParts, statements: copied.Repair}},
		})
	}
	return p, err
}
