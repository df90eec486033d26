package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// stray stands for the indexes that a concurrent statement may leave on a table:
// the named one, or else any that is invalid, unless the table is meant to have them.
type stray struct {
	// TableID is a managed table's, whose template says what it is meant to have.
	TableID int32  `json:"table_id,omitempty"`
	Index   string `json:"index,omitempty"`
	// Local is a local table, and Had the indexes that it had before.
	Local sqltext.Name `json:"local,omitzero"`
	Had   []string     `json:"had,omitempty"`
	// Foreign holds those on a managed table's placements that were there before the statement, and so are never dropped.
	Foreign []placedIndex `json:"foreign,omitempty"`
}

// placedIndex is one index on one node.
type placedIndex struct {
	Node topology.NodeID `json:"node"`
	Name sqltext.Name    `json:"name"`
}

// matches reports whether an index looks like one that the statement has left.
func (s stray) matches(row queries.ListPlacedIndexesRow) bool {
	if s.Index != "" {
		return row.Name == s.Index
	}
	// On a managed table, only REINDEX leaves indexes whose names it picks.
	return !row.Valid && (s.TableID == 0 || strings.Contains(row.Name, "_ccnew") || strings.Contains(row.Name, "_ccold"))
}

// site is one real table on one node.
type site struct {
	node topology.NodeID
	name sqltext.Name
}

// sites returns a table's placements by index, followed by a reference table's own.
func sites(t topology.Table, placements []topology.NodeID) []site {
	all := make([]site, len(placements))
	for index, node := range placements {
		all[index] = site{node, ddl.Shard(t, index)}
	}
	if t.Reference() {
		all = append(all, site{topology.CoordinatorID, t.Name})
	}
	return all
}

func (s site) index(name string) placedIndex { return placedIndex{s.node, s.name.Sibling(name)} }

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
	schemas := map[topology.NodeID][]string{}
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
			return nil, fmt.Errorf("list the indexes of %s: %w", all[0].name.Name, err)
		}
	}
	return found, nil
}

// watchStrays saves what a step may leave behind, with the indexes that look the same and are there already.
func (j *job) watchStrays(ctx context.Context, step string, strays []stray) error {
	for i, s := range strays {
		if s.TableID == 0 {
			continue
		}
		found, err := j.findStrays(ctx, s)
		if err != nil {
			return err
		}
		strays[i].Foreign = found
	}
	j.saved.Strays, j.saved.StrayStep = strays, step
	return jobs.Save(ctx, j.run, j.saved)
}

func (j *job) findStrays(ctx context.Context, s stray) ([]placedIndex, error) {
	all, meant, err := j.locate(ctx, s)
	if err != nil {
		return nil, err
	}
	found, err := j.survey(ctx, all, "")
	var strays []placedIndex
	for _, at := range all {
		for _, row := range found[at] {
			if s.matches(row) && !slices.Contains(meant, row.Name) && !slices.Contains(s.Foreign, at.index(row.Name)) {
				strays = append(strays, at.index(row.Name))
			}
		}
	}
	return strays, err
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
		found, err := j.findStrays(ctx, s)
		if err != nil {
			return err
		}
		for _, index := range found {
			chores = append(chores, chore{node: index.Node, statements: []string{ddl.DropIndexConcurrently(index.Name)}})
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
		return []site{{topology.CoordinatorID, s.Local}}, s.Had, nil
	}
	q := j.run.Cluster.Queries
	tables, err := topology.LoadTables(ctx, q)
	table := tables.Get(s.TableID)
	if err != nil || table.ID == 0 || table.Partitioned {
		return nil, nil, err
	}
	group := topology.Group{Placements: j.nodes.Workers().IDs()}
	if !table.Reference() {
		if group, err = topology.LoadGroup(ctx, q, table.GroupID); err != nil {
			return nil, nil, err
		}
	}
	meant, err = indexNames(ctx, q, ddl.Template(table))
	return sites(table, group.Placements), meant, err
}
