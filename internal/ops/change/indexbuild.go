package change

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/queries"
)

func sameIndex(row queries.ListPlacedIndexesRow, index catalog.Index) bool {
	return strings.HasSuffix(row.Definition, " "+index.Body) && strings.HasPrefix(row.Definition, "CREATE UNIQUE") == index.IsUnique
}

// checkIndexNameFree stops a build if a placement has an index of that name which the job did not make and cannot use.
func (j *job) checkIndexNameFree(ctx context.Context, index catalog.Index) error {
	s := &j.saved.Leftovers[0]
	all, _, err := j.leftoverTables(ctx, *s)
	if err != nil {
		return err
	}
	found, err := j.listIndexes(ctx, all, index.Name)
	if err != nil {
		return err
	}
	var refusal error
	for _, at := range all {
		for _, row := range found[at] {
			if row.Name != index.Name || sameIndex(row, index) && (row.Valid || !slices.Contains(s.Preexisting, at.index(row.Name))) {
				continue
			}
			// Someone may have created the index while the job was stopped, so it is recorded as one that must never be dropped.
			s.Preexisting = appendNew(s.Preexisting, at.index(row.Name))
			refusal = refusef("drift", "%s already has an index %s that is invalid or has another definition, and that this job did not make. "+
				"Drop or rename it, or choose another name: see /drift.", j.run.Nodes.Get(at.node).Name, at.name.Sibling(row.Name))
		}
	}
	if refusal == nil {
		return nil
	}
	if err := jobs.Save(ctx, j.run, j.saved); err != nil {
		return err
	}
	return refusal
}

// buildIndex builds an index wherever it is missing or invalid.
func (j *job) buildIndex(ctx context.Context, e effect, r resources) error {
	table, index := e.tables[0], *e.standalone.build
	var pending []nodeWork
	var placements []topology.NodeID
	for _, t := range e.tasks {
		if t.table.ID == table.ID {
			pending, placements = j.splitByPlacement(t, r.sizes), t.nodes
		}
	}
	if table.Reference() {
		pending = append(pending, nodeWork{node: topology.CoordinatorID, statements: []string{ddl.CreateIndexConcurrently(table.Name, index)}})
	}
	all := placedTables(table, placements)
	found, err := j.listIndexes(ctx, all, index.Name)
	if err != nil {
		return err
	}
	var left []nodeWork
	for i, c := range pending {
		there := slices.IndexFunc(found[all[i]], func(row queries.ListPlacedIndexesRow) bool { return row.Name == index.Name })
		if there < 0 {
			left = append(left, c)
			continue
		}
		switch row := found[all[i]][there]; {
		case !sameIndex(row, index):
			// Another index of this name has been created since the name was last checked.
			if err := j.checkIndexNameFree(ctx, index); err != nil {
				return err
			}
			left = append(left, c)
		case !row.Valid:
			c.statements = append([]string{ddl.DropIndexConcurrently(all[i].name.Sibling(index.Name))}, c.statements...)
			left = append(left, c)
		case c.table != "":
			j.run.Mark(jobs.CellDone, c.cell)
		}
	}
	return j.runOnNodes(ctx, left, e.standalone, r.lanes)
}
