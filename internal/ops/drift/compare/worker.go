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
	if err := p.compareObjects(ctx, worker.Q); err != nil || s.format1Faults == nil {
		return p, err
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

func (p *Result) compareObjects(ctx context.Context, worker *queries.Queries) error {
	objects := p.objects
	if p.Node.Routing {
		objects = p.routerObjects
	}
	drifted, err := sharedobj.FindDrift(ctx, worker, objects)
	for _, copied := range drifted {
		d := Difference{
			Table: p.Root().Name, Message: fmt.Sprintf("The copy of %s differs.", copied.Object), Want: copied.Want, Have: copied.Have,
			fixes: []fix{{stage: addParts, statements: copied.Repair}},
		}
		if copied.Have == "" {
			d.Message = fmt.Sprintf("The copy of %s is missing.", copied.Object)
		} else if len(copied.Repair) == 0 {
			d.obstacle = fmt.Sprintf("%s has been altered on %s, and rows there may depend on that. Alter it back there.", copied.Object, p.Node)
		}
		p.Differences = append(p.Differences, d)
	}
	return err
}
