package change

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/queries"
)

func sameIndex(row queries.ListPlacedIndexesRow, index catalog.Index) bool {
	return strings.HasSuffix(row.Definition, " "+index.Body) && strings.HasPrefix(row.Definition, "CREATE UNIQUE") == index.IsUnique
}

// screenNamesakes stops a build if a placement has an index of that name which the job did not make and cannot use.
func (j *job) screenNamesakes(ctx context.Context, index catalog.Index) error {
	s := &j.saved.Strays[0]
	all, _, err := j.locate(ctx, *s)
	if err != nil {
		return err
	}
	found, err := j.survey(ctx, all, index.Name)
	if err != nil {
		return err
	}
	var refusal error
	for _, at := range all {
		for _, row := range found[at] {
			if row.Name != index.Name || sameIndex(row, index) && (row.Valid || !slices.Contains(s.Foreign, at.index(row.Name))) {
				continue
			}
			// It may have been made while the job was stopped.
			s.Foreign = appendNew(s.Foreign, at.index(row.Name))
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
func (j *job) buildIndex(ctx context.Context, e effect, r room) error {
	table, index := e.tables[0], *e.solo.build
	var chores []chore
	var placements []topology.NodeID
	for _, t := range e.tasks {
		if t.table.ID == table.ID {
			chores, placements = j.chores(t, r.sizes), t.nodes
		}
	}
	if table.Reference() {
		chores = append(chores, chore{node: topology.CoordinatorID, statements: []string{ddl.CreateIndexConcurrently(table.Name, index)}})
	}
	all := sites(table, placements)
	found, err := j.survey(ctx, all, index.Name)
	if err != nil {
		return err
	}
	var left []chore
	for i, c := range chores {
		there := slices.IndexFunc(found[all[i]], func(row queries.ListPlacedIndexesRow) bool { return row.Name == index.Name })
		if there < 0 {
			left = append(left, c)
			continue
		}
		switch row := found[all[i]][there]; {
		case !sameIndex(row, index):
			// It has been made since the last look.
			if err := j.screenNamesakes(ctx, index); err != nil {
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
	return j.runChores(ctx, left, e.solo, r.lanes, func(ctx context.Context) { fault.At(ctx, fault.AfterShardIndex) })
}
