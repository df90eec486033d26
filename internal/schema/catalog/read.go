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
	if pgerr.NoRows(err) {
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

// Read reads a table's definition. It waits while the table is locked
// exclusively. A session with an application's settings must call it within Pinned.
func Read(ctx context.Context, q *queries.Queries, oid uint32) (Table, error) {
	t := Table{OID: oid}
	var has queries.FindPartsRow
	err := q.Together(ctx,
		queries.Into(&t.DescribeTableRow, (*queries.Queries).DescribeTable, oid),
		queries.Into(&t.SearchPath, (*queries.Queries).SearchPathOf, oid),
		queries.Into(&has, (*queries.Queries).FindParts, oid),
		list(&t.Columns, (*queries.Queries).ListColumns, oid, func(r queries.ListColumnsRow) Column { return Column(r) }),
		list(&t.Grants, (*queries.Queries).ListGrants, oid, func(r queries.ListGrantsRow) Grant { return Grant(r) }),
	)
	if pgerr.NoRows(err) {
		return Table{}, fmt.Errorf("the table with OID %d: %w", oid, verdict.ErrNotFound)
	}
	if err != nil {
		return Table{}, err
	}
	t.Name = sqltext.Name{Schema: t.Schema, Name: t.DescribeTableRow.Name}
	err = q.Together(ctx, t.parts(has)...)
	t.separateNotNulls()
	return t, err
}

// parts returns the calls that read those of its other parts that the table has.
func (t *Table) parts(has queries.FindPartsRow) (calls []queries.Call) {
	if has.Constraints {
		calls = append(calls, list(&t.Constraints, (*queries.Queries).ListConstraints, t.OID, func(r queries.ListConstraintsRow) Constraint { return Constraint(r) }))
	}
	if has.Indexes {
		calls = append(calls, list(&t.Indexes, (*queries.Queries).ListIndexes, t.OID, func(r queries.ListIndexesRow) Index { return Index(r) }))
	}
	if has.Triggers {
		calls = append(calls, list(&t.Triggers, (*queries.Queries).ListTriggers, t.OID, func(r queries.ListTriggersRow) Trigger { return Trigger(r) }))
	}
	if has.Sequences {
		calls = append(calls, list(&t.Sequences, (*queries.Queries).ListOwnedSequences, t.OID, func(r queries.ListOwnedSequencesRow) Sequence { return Sequence(r) }))
	}
	return calls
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

// list returns the call that reads one kind of a table's parts.
func list[Row, T any](items *[]T, query func(*queries.Queries, context.Context, uint32) ([]Row, error), oid uint32, convert func(Row) T) queries.Call {
	return func(ctx context.Context, q *queries.Queries) error {
		rows, err := query(q, ctx, oid)
		for _, row := range rows {
			*items = append(*items, convert(row))
		}
		return err
	}
}
