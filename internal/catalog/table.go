// Package catalog reads a table's definition, and what depends on the table,
// from pg_catalog.
package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// The kinds of relation, as in pg_class.
const (
	Ordinary         = "r"
	Partitioned      = "p"
	Foreign          = "f"
	PlainView        = "v"
	MaterializedView = "m"
)

// Table is a table's definition. All SQL in it is fully qualified.
type Table struct {
	queries.DescribeTableRow
	OID         uint32
	Name        sqltext.Name
	Columns     []Column
	Constraints []Constraint
	// Indexes includes those that belong to constraints.
	Indexes   []Index
	Triggers  []Trigger
	Grants    []Grant
	Sequences []Sequence
}

// Find returns a relation's OID and kind. It takes no lock.
func Find(ctx context.Context, q *queries.Queries, name sqltext.Name) (oid uint32, kind string, err error) {
	row, err := q.FindRelation(ctx, queries.FindRelationParams{Schema: name.Schema, Name: name.Name})
	if cluster.NoRows(err) {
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
	row, err := q.DescribeTable(ctx, oid)
	if cluster.NoRows(err) {
		return Table{}, fmt.Errorf("the table with OID %d: %w", oid, verdict.ErrNotFound)
	}
	t := Table{DescribeTableRow: row, OID: oid, Name: sqltext.Name{Schema: row.Schema, Name: row.Name}}
	t.Columns, err = list(ctx, err, true, q.ListColumns, oid, func(r queries.ListColumnsRow) Column { return Column(r) })
	var has queries.FindPartsRow
	if err == nil {
		has, err = q.FindParts(ctx, oid)
	}
	t.Constraints, err = list(ctx, err, has.Constraints, q.ListConstraints, oid, func(r queries.ListConstraintsRow) Constraint { return Constraint(r) })
	t.Indexes, err = list(ctx, err, has.Indexes, q.ListIndexes, oid, func(r queries.ListIndexesRow) Index { return Index(r) })
	t.Triggers, err = list(ctx, err, has.Triggers, q.ListTriggers, oid, func(r queries.ListTriggersRow) Trigger { return Trigger(r) })
	t.Grants, err = list(ctx, err, true, q.ListGrants, oid, func(r queries.ListGrantsRow) Grant { return Grant(r) })
	t.Sequences, err = list(ctx, err, has.Sequences, q.ListOwnedSequences, oid, func(r queries.ListOwnedSequencesRow) Sequence { return Sequence(r) })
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

// list runs one query of a series, unless an earlier one has failed or it has nothing to find.
func list[Row, T any](ctx context.Context, earlier error, some bool, query func(context.Context, uint32) ([]Row, error), oid uint32, convert func(Row) T) ([]T, error) {
	if earlier != nil || !some {
		return nil, earlier
	}
	rows, err := query(ctx, oid)
	var items []T
	for _, row := range rows {
		items = append(items, convert(row))
	}
	return items, err
}

// Column returns the column of the given name.
func (t Table) Column(name string) (Column, bool) {
	i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
	if i < 0 {
		return Column{}, false
	}
	return t.Columns[i], true
}

// StoredColumns returns the columns that are written, not generated.
func (t Table) StoredColumns() []Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), Column.IsGenerated)
}

// ForeignKeys returns the table's foreign keys.
func (t Table) ForeignKeys() []Constraint {
	return slices.DeleteFunc(slices.Clone(t.Constraints), func(c Constraint) bool { return c.Kind != ForeignKey })
}

// ConstraintOf returns the constraint that an index belongs to, if any.
func (t Table) ConstraintOf(index Index) (Constraint, bool) {
	i := slices.IndexFunc(t.Constraints, func(c Constraint) bool { return c.IndexOID == index.OID })
	if i < 0 {
		return Constraint{}, false
	}
	return t.Constraints[i], true
}

// PlainIndexes returns the indexes that belong to no constraint.
func (t Table) PlainIndexes() []Index {
	return slices.DeleteFunc(slices.Clone(t.Indexes), func(index Index) bool {
		_, owned := t.ConstraintOf(index)
		return owned
	})
}

// RowKey returns an index whose columns tell every row apart at all times,
// preferring the replica identity and then the primary key.
func (t Table) RowKey() (best Index, found bool) {
	for _, index := range t.Indexes {
		usable := index.IsUnique && index.Valid && index.Immediate && !index.Partial && !slices.Contains(index.Equalities, "") &&
			!slices.ContainsFunc(index.Columns, func(name string) bool {
				column, found := t.Column(name)
				return !found || !column.NotNull || column.IsGenerated()
			})
		if !usable {
			continue
		}
		if index.Name == t.ReplicaIndex {
			return index, true
		}
		if constraint, _ := t.ConstraintOf(index); !found || constraint.Kind == PrimaryKey {
			best, found = index, true
		}
	}
	return best, found
}

// Fingerprint is what Unaltered needs to know of a table's former definition.
type Fingerprint struct {
	Definition string `json:"definition"`
	Columns    string `json:"columns"`
	File       uint32 `json:"file"`
}

// Unaltered reports whether the table has the definition and the values that it had.
// TRUNCATE and VACUUM FULL change only its file, and a grant only a column's version;
// a rewrite that changes values changes both.
func (t Table) Unaltered(former Fingerprint) bool {
	now := t.Fingerprint()
	return now.Definition == former.Definition && (now.File == former.File || now.Columns == former.Columns)
}

// Fingerprint leaves out grants and the replica identity: a job reads the former at the last moment, and sets the latter itself.
func (t Table) Fingerprint() Fingerprint {
	f := Fingerprint{File: t.FileNode}
	t.Columns = slices.Clone(t.Columns)
	for i := range t.Columns {
		f.Columns, t.Columns[i].Version = f.Columns+t.Columns[i].Version+" ", ""
	}
	t.FileNode, t.ClusteredIndex = 0, ""
	t.Grants, t.HasGrants, t.ReplicaIdentity, t.ReplicaIndex = nil, false, "", ""
	t.Indexes, t.Constraints = slices.Clone(t.Indexes), slices.Clone(t.Constraints)
	// REINDEX CONCURRENTLY gives an index a new OID, after a time in which it has an invalid double.
	t.Indexes = slices.DeleteFunc(t.Indexes, func(index Index) bool { return !index.Valid && t.Kind == Ordinary })
	for i := range t.Indexes {
		t.Indexes[i].OID = 0
	}
	slices.SortFunc(t.Indexes, Index.compare)
	for i := range t.Constraints {
		t.Constraints[i].IndexOID = 0
	}
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(t) // plain data always encodes
	f.Definition = hex.EncodeToString(sum.Sum(nil))
	return f
}
