package change

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/fanout"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/layout"
	"github.com/shardhelm/shardhelm/internal/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// stray stands for the indexes that a concurrent statement may leave on a table:
// the named one and any that is invalid, unless the table is meant to have them.
type stray struct {
	// TableID is a managed table's, whose template says what it is meant to have.
	TableID int32  `json:"table_id,omitempty"`
	Index   string `json:"index,omitempty"`
	// Local is a local table, and Had the indexes that it had before.
	Local sqltext.Name `json:"local,omitzero"`
	Had   []string     `json:"had,omitempty"`
}

// site is one real table on one node.
type site struct {
	node cluster.NodeID
	name sqltext.Name
}

// sites returns a table's placements by index, followed by a reference table's own.
func sites(t cluster.Table, placements []cluster.NodeID) []site {
	all := make([]site, len(placements))
	for index, node := range placements {
		all[index] = site{node, layout.Shard(t, index)}
	}
	if t.Reference() {
		all = append(all, site{cluster.CoordinatorID, t.Name})
	}
	return all
}

func (s site) dropIndex(name string) string {
	return "DROP INDEX CONCURRENTLY IF EXISTS " + s.name.Sibling(name).String()
}

func indexNames(ctx context.Context, q *queries.Queries, table sqltext.Name) ([]string, error) {
	rows, err := q.ListPlacedIndexes(ctx, queries.ListPlacedIndexesParams{TableName: table.Name, Schemas: []string{table.Schema}})
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row.Name
	}
	return names, err
}

// watchLocalIndexes makes a concurrent statement on a local table clean up after itself too.
func (op *operation) watchLocalIndexes(ctx context.Context, table sqltext.Name, index string) error {
	had, err := indexNames(ctx, op.q, table)
	op.out.solo.strays = append(op.out.solo.strays, stray{Local: table, Index: index, Had: had})
	return err
}

// survey lists the indexes at each site, with the definition of a wanted one.
func (j *job) survey(ctx context.Context, all []site, wanted string) (map[site][]queries.ListPlacedIndexesRow, error) {
	schemas := map[cluster.NodeID][]string{}
	for _, s := range all {
		schemas[s.node] = append(schemas[s.node], s.name.Schema)
	}
	found := map[site][]queries.ListPlacedIndexesRow{}
	for node := range schemas {
		// Connecting ends an earlier owner's builds, so what is invalid now stays so.
		err := j.run.On(ctx, j.run.Nodes.Get(node), func(conn *cluster.Conn) error {
			table := all[0].name.Name
			rows, err := conn.Q.ListPlacedIndexes(ctx, queries.ListPlacedIndexesParams{TableName: table, Schemas: schemas[node], Wanted: wanted})
			for _, row := range rows {
				at := site{node, sqltext.Name{Schema: row.Schema, Name: table}}
				found[at] = append(found[at], row)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// buildIndex builds an index wherever it is missing or invalid.
func (j *job) buildIndex(ctx context.Context, e effect, r room) error {
	table, index := e.tables[0], *e.solo.build
	var chores []chore
	var placements []cluster.NodeID
	for _, t := range e.tasks {
		if t.table.ID == table.ID {
			chores, placements = j.chores(t, r.sizes), t.nodes
		}
	}
	if table.Reference() {
		chores = append(chores, chore{node: cluster.CoordinatorID, statements: []string{layout.CreateIndexConcurrently(table.Name, index)}})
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
		row := found[all[i]][there]
		if row.Valid && strings.HasSuffix(row.Definition, " "+index.Body) && strings.HasPrefix(row.Definition, "CREATE UNIQUE") == index.IsUnique {
			if c.table != "" {
				j.run.Mark(jobs.CellDone, c.cell)
			}
			continue
		}
		c.statements = append([]string{all[i].dropIndex(index.Name)}, c.statements...)
		left = append(left, c)
	}
	return j.runChores(ctx, left, e.solo, r.lanes, func(ctx context.Context) { fault.At(ctx, fault.AfterShardIndex) })
}

// removeStrays drops what the last concurrent step has left that should not stay.
func (j *job) removeStrays(ctx context.Context) error {
	if len(j.saved.Strays) == 0 {
		return nil
	}
	committed, err := fanout.Committed(ctx, j.run, j.saved.StrayStep)
	if err != nil {
		return err
	}
	var chores []chore
	for _, s := range j.saved.Strays {
		if s.TableID == 0 && committed {
			continue
		}
		all, meant, err := j.locate(ctx, s)
		if err != nil {
			return err
		}
		found, err := j.survey(ctx, all, "")
		if err != nil {
			return err
		}
		for at, rows := range found {
			for _, row := range rows {
				if (row.Name == s.Index || !row.Valid) && !slices.Contains(meant, row.Name) {
					chores = append(chores, chore{node: at.node, statements: []string{at.dropIndex(row.Name)}})
				}
			}
		}
	}
	if err := j.runChores(ctx, chores, solo{}, nil, func(context.Context) {}); err != nil {
		return err
	}
	if !committed {
		j.run.Update(func(p *jobs.Progress) { p.Replace(jobs.CellQueued, jobs.CellDone) })
	}
	j.saved.Strays = nil
	return jobs.Save(ctx, j.run, j.saved)
}

// locate returns where a stray may be, and the indexes that are meant to be there.
func (j *job) locate(ctx context.Context, s stray) (all []site, meant []string, err error) {
	if s.TableID == 0 {
		return []site{{cluster.CoordinatorID, s.Local}}, s.Had, nil
	}
	q := j.run.Cluster.Queries
	tables, err := cluster.LoadTables(ctx, q)
	if tables = withIDs(tables, []int32{s.TableID}); err != nil || len(tables) == 0 || tables[0].Partitioned {
		return nil, nil, err
	}
	table := tables[0]
	group := cluster.Group{Placements: workerIDs(j.nodes)}
	if !table.Reference() {
		if group, err = cluster.LoadGroup(ctx, q, table.GroupID); err != nil {
			return nil, nil, err
		}
	}
	meant, err = indexNames(ctx, q, layout.Template(table))
	return sites(table, group.Placements), meant, err
}
