package catalog

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Find returns a relation's OID and kind. It takes no lock.
func Find(ctx context.Context, q *queries.Queries, name sqltext.Name) (oid uint32, kind string, err error) {
	row, err := q.FindRelation(ctx, queries.FindRelationParams{Schema: name.Schema, Name: name.Name})
	if pgerr.IsNoRows(err) {
		return 0, "", fmt.Errorf("table %s: %w", name, verdict.ErrNotFound)
	}
	return row.OID, row.Kind, err
}

// ReadNamed is Read for a table's name.
func ReadNamed(ctx context.Context, q *queries.Queries, name sqltext.Name) (Table, error) {
	oid, _, err := Find(ctx, q, name)
	if err != nil {
		return Table{}, err
	}
	return Read(ctx, q, oid)
}

// Read reads a table's definition. It waits while the table is locked exclusively. A session that has an application's settings must call it
// within WithStandardSettings.
func Read(ctx context.Context, q *queries.Queries, oid uint32) (Table, error) {
	described, err := q.DescribeTable(ctx, oid)
	if pgerr.IsNoRows(err) {
		return Table{}, fmt.Errorf("the table with OID %d: %w", oid, verdict.ErrNotFound)
	}
	if err != nil {
		return Table{}, err
	}
	t := Table{DescribeTableRow: described, OID: oid, Name: sqltext.Name{Schema: described.Schema, Name: described.Name}}
	if t.SearchPath, err = q.SearchPathOf(ctx, oid); err != nil {
		return Table{}, err
	}
	if t.Columns, err = readParts(ctx, q.ListColumns, oid, func(r queries.ListColumnsRow) Column { return Column(r) }); err != nil {
		return Table{}, err
	}
	if t.Grants, err = readParts(ctx, q.ListGrants, oid, func(r queries.ListGrantsRow) Grant { return Grant(r) }); err != nil {
		return Table{}, err
	}
	if t.Constraints, err = readParts(ctx, q.ListConstraints, oid, func(r queries.ListConstraintsRow) Constraint { return Constraint(r) }); err != nil {
		return Table{}, err
	}
	if t.Indexes, err = readParts(ctx, q.ListIndexes, oid, func(r queries.ListIndexesRow) Index { return Index(r) }); err != nil {
		return Table{}, err
	}
	if t.Triggers, err = readParts(ctx, q.ListTriggers, oid, func(r queries.ListTriggersRow) Trigger { return Trigger(r) }); err != nil {
		return Table{}, err
	}
	t.Sequences, err = readParts(ctx, q.ListOwnedSequences, oid, func(r queries.ListOwnedSequencesRow) Sequence { return Sequence(r) })
	t.separateNotNulls()
	return t, err
}

// ReadFamily reads a table and all its partitions, each parent before its partitions.
func ReadFamily(ctx context.Context, q *queries.Queries, oid uint32) ([]Table, error) {
	t, err := Read(ctx, q, oid)
	if err != nil {
		return nil, err
	}
	family := []Table{t}
	if t.Kind != Partitioned {
		return family, nil
	}
	partitions, err := q.ListPartitions(ctx, oid)
	for _, partition := range partitions {
		more, err := ReadFamily(ctx, q, partition)
		if err != nil {
			return nil, err
		}
		family = append(family, more...)
	}
	return family, err
}

// readParts reads one kind of a table's parts. It returns nil, not an empty slice, if there are none, which stored fingerprints rely on.
func readParts[Row, T any](ctx context.Context, query func(context.Context, uint32) ([]Row, error), oid uint32, convert func(Row) T) (parts []T, err error) {
	rows, err := query(ctx, oid)
	for _, row := range rows {
		parts = append(parts, convert(row))
	}
	return parts, err
}
