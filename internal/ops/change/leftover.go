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

// leftover describes the indexes that a concurrent statement may leave on a table: the one called Index, or else any invalid one. Indexes
// that the table is meant to have are never among them.
type leftover struct {
	// TableID is a managed table's, whose template says what it is meant to have.
	TableID int32  `json:"table_id,omitempty"`
	Index   string `json:"index,omitempty"`
	// Local is a local table, and Had the indexes that it had before.
	Local sqltext.Name `json:"local,omitzero"`
	Had   []string     `json:"had,omitempty"`
	// Preexisting holds the matching indexes that a managed table's placements had before the statement. They are never dropped.
	Preexisting []placedIndex `json:"foreign,omitempty"`
}

// placedIndex is one index on one node.
type placedIndex struct {
	Node topology.NodeID `json:"node"`
	Name sqltext.Name    `json:"name"`
}

// matches reports whether an index looks like one that the statement has left.
func (s leftover) matches(row queries.ListPlacedIndexesRow) bool {
	if s.Index != "" {
		return row.Name == s.Index
	}
	// On a managed table, only REINDEX leaves indexes whose names it picks.
	return !row.Valid && (s.TableID == 0 || strings.Contains(row.Name, "_ccnew") || strings.Contains(row.Name, "_ccold"))
}

// placedTable is one physical table on one node.
type placedTable struct {
	node topology.NodeID
	name sqltext.Name
}

// placedTables returns a table's placements in order of index. For a reference table, the coordinator's own table follows them.
func placedTables(t topology.Table, placements []topology.NodeID) []placedTable {
	all := make([]placedTable, len(placements))
	for index, node := range placements {
		all[index] = placedTable{node, ddl.Shard(t, index)}
	}
	if t.Reference() {
		all = append(all, placedTable{topology.CoordinatorID, t.Name})
	}
	return all
}

func (s placedTable) index(name string) placedIndex { return placedIndex{s.node, s.name.Sibling(name)} }

func indexNames(ctx context.Context, q *queries.Queries, table sqltext.Name) ([]string, error) {
	rows, err := q.ListPlacedIndexes(ctx, queries.ListPlacedIndexesParams{TableName: table.Name, Schemas: []string{table.Schema}})
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row.Name
	}
	return names, err
}

// recordLocalIndexes records a local table's indexes, so that those that a concurrent statement leaves behind can be dropped.
func (op *operation) recordLocalIndexes(ctx context.Context, table sqltext.Name, index string) error {
	had, err := indexNames(ctx, op.q, table)
	op.out.standalone.leftovers = append(op.out.standalone.leftovers, leftover{Local: table, Index: index, Had: had})
	return err
}

// listIndexes lists the indexes of each table. Only the index called wanted comes with its definition.
func (j *job) listIndexes(ctx context.Context, all []placedTable, wanted string) (map[placedTable][]queries.ListPlacedIndexesRow, error) {
	schemas := map[topology.NodeID][]string{}
	for _, s := range all {
		schemas[s.node] = append(schemas[s.node], s.name.Schema)
	}
	found := map[placedTable][]queries.ListPlacedIndexesRow{}
	for node := range schemas {
		// Connecting ends an earlier owner's builds, so what is invalid now stays so.
		err := j.run.On(ctx, j.run.Nodes.Get(node), func(conn *cluster.Conn) error {
			table := all[0].name.Name
			rows, err := conn.Q.ListPlacedIndexes(ctx, queries.ListPlacedIndexesParams{TableName: table, Schemas: schemas[node], Wanted: wanted})
			for _, row := range rows {
				at := placedTable{node, sqltext.Name{Schema: row.Schema, Name: table}}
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

// recordLeftovers saves what a step may leave behind, with the indexes that look the same and are there already.
func (j *job) recordLeftovers(ctx context.Context, step string, leftovers []leftover) error {
	for i, s := range leftovers {
		if s.TableID == 0 {
			continue
		}
		found, err := j.findLeftovers(ctx, s)
		if err != nil {
			return err
		}
		leftovers[i].Preexisting = found
	}
	j.saved.Leftovers, j.saved.LeftoverStep = leftovers, step
	return jobs.Save(ctx, j.run, j.saved)
}

func (j *job) findLeftovers(ctx context.Context, s leftover) ([]placedIndex, error) {
	all, meant, err := j.leftoverTables(ctx, s)
	if err != nil {
		return nil, err
	}
	found, err := j.listIndexes(ctx, all, "")
	var leftovers []placedIndex
	for _, at := range all {
		for _, row := range found[at] {
			if s.matches(row) && !slices.Contains(meant, row.Name) && !slices.Contains(s.Preexisting, at.index(row.Name)) {
				leftovers = append(leftovers, at.index(row.Name))
			}
		}
	}
	return leftovers, err
}

// dropLeftovers drops what the last concurrent step has left that should not stay.
func (j *job) dropLeftovers(ctx context.Context) error {
	if len(j.saved.Leftovers) == 0 {
		return nil
	}
	committed, err := fanout.Committed(ctx, j.run, j.saved.LeftoverStep)
	if err != nil {
		return err
	}
	var pending []nodeWork
	for _, s := range j.saved.Leftovers {
		if s.TableID == 0 && committed {
			continue
		}
		found, err := j.findLeftovers(ctx, s)
		if err != nil {
			return err
		}
		for _, index := range found {
			pending = append(pending, nodeWork{node: index.Node, statements: []string{ddl.DropIndexConcurrently(index.Name)}})
		}
	}
	if err := j.runOnNodes(ctx, pending, standalone{}, nil); err != nil {
		return err
	}
	if !committed {
		j.run.Update(func(p *jobs.Progress) { p.Replace(jobs.CellQueued, jobs.CellDone) })
	}
	j.saved.Leftovers = nil
	return jobs.Save(ctx, j.run, j.saved)
}

// leftoverTables returns the tables on which a leftover may be, and the indexes that they are meant to have.
func (j *job) leftoverTables(ctx context.Context, s leftover) (all []placedTable, meant []string, err error) {
	if s.TableID == 0 {
		return []placedTable{{topology.CoordinatorID, s.Local}}, s.Had, nil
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
	return placedTables(table, group.Placements), meant, err
}
