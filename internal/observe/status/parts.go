package status

import (
	"context"
	"errors"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Part is a constraint or an index of a table.
type Part struct {
	Name    string   `json:"name"`
	Kind    string   `json:"kind"`
	Valid   bool     `json:"valid"`
	Columns []string `json:"columns"`
}

// parts lists a table's constraints and indexes. For a sharded table it reads the template, since a router has no foreign keys.
func (s *Reader) parts(ctx context.Context, name sqltext.Name, tables topology.Tables) ([]Part, error) {
	if t, found := tables.Find(name); found && t.Active() && !t.Reference() {
		name = ddl.Template(t)
	}
	parts := []Part{}
	oid, _, err := catalog.Find(ctx, s.cluster.Queries, name)
	if errors.Is(err, verdict.ErrNotFound) {
		return parts, nil
	}
	if err != nil {
		return nil, err
	}
	rows, err := s.cluster.Queries.ListPartNames(ctx, oid)
	for _, row := range rows {
		parts = append(parts, Part(row))
	}
	return parts, err
}
