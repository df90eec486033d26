package status

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// suggestedTables bounds the local tables that a form suggests.
const suggestedTables = 1000

// Choices is what a form can offer in its lists. Tables are named as in SQL, in order, and without their partitions.
type Choices struct {
	Workers                       []string
	Local, Distributed, Reference []string
}

// Choices returns the workers and the tables.
func (s *Reader) Choices(ctx context.Context) (choices Choices, err error) {
	known, err := s.inventory(ctx)
	if err != nil {
		return choices, err
	}
	for _, worker := range known.nodes.Workers() {
		choices.Workers = append(choices.Workers, worker.Name)
	}
	for _, t := range known.tables {
		switch {
		case t.ParentID != 0 || !t.Active():
		case t.Reference():
			choices.Reference = append(choices.Reference, t.Name.String())
		default:
			choices.Distributed = append(choices.Distributed, t.Name.String())
		}
	}
	slices.Sort(choices.Reference)
	slices.Sort(choices.Distributed)
	rows, err := s.cluster.Queries.ListApplicationTables(ctx, queries.ListApplicationTablesParams{MaxRows: suggestedTables})
	if err != nil {
		return choices, fmt.Errorf("list the tables: %w", err)
	}
	for _, row := range rows {
		name := sqltext.Name{Schema: row.Schema, Name: row.Name}
		if _, managed := known.tables.Find(name); !managed {
			choices.Local = append(choices.Local, name.String())
		}
	}
	return choices, nil
}

// Shards returns a table's shards. A table that is not distributed has none.
func (s *Reader) Shards(ctx context.Context, name sqltext.Name) ([]Shard, error) {
	known, err := s.inventory(ctx)
	if err != nil {
		return nil, err
	}
	_, shards, err := known.describe(ctx, name)
	return shards, err
}
