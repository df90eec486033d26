// Package catalog reads a table's definition, and what depends on the table, from pg_catalog.
package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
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
	// NotNulls holds the NOT NULL constraints of PostgreSQL 18 that a column alone does not describe: those
	// that are not valid, not inherited or have a comment. A column whose constraint is not valid may hold NULL.
	NotNulls []Constraint `json:",omitempty"`
	// SearchPath holds the schemas that must be on the search path when the table's expressions are created again or evaluated.
	SearchPath []string `json:"-"`
}

// WithSearchPath makes statements that hold the table's expressions run with the schemas that those need.
func (t Table) WithSearchPath(statements ...string) []string {
	return sqltext.WithSearchPath(t.SearchPath, statements...)
}

// UnvalidatedNotNulls returns the NOT NULL constraints that existing rows may break.
func (t Table) UnvalidatedNotNulls() []Constraint {
	return slices.DeleteFunc(slices.Clone(t.NotNulls), func(c Constraint) bool { return c.Valid })
}

// separateNotNulls moves the NOT NULL constraints from Constraints to NotNulls. A column whose constraint is not valid becomes nullable.
func (t *Table) separateNotNulls() {
	for _, c := range t.Constraints {
		if c.Kind != NotNull {
			continue
		}
		t.NotNulls = append(t.NotNulls, c)
		if i := slices.IndexFunc(t.Columns, func(column Column) bool { return column.Name == c.Columns[0] }); i >= 0 && !c.Valid {
			t.Columns[i].NotNull, t.Columns[i].NotNullName = false, ""
		}
	}
	t.Constraints = slices.DeleteFunc(t.Constraints, func(c Constraint) bool { return c.Kind == NotNull })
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

// PrimaryKey returns the table's primary key, or the zero constraint.
func (t Table) PrimaryKey() Constraint {
	if i := slices.IndexFunc(t.Constraints, func(c Constraint) bool { return c.Kind == PrimaryKey }); i >= 0 {
		return t.Constraints[i]
	}
	return Constraint{}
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

// Unaltered reports whether the table has the definition and the values that it had. TRUNCATE and VACUUM FULL change only its file, and a
// grant changes only a column's version. A rewrite that changes values changes both.
func (t Table) Unaltered(former Fingerprint) bool {
	now := t.Fingerprint()
	return now.Definition == former.Definition && (now.File == former.File || now.Columns == former.Columns)
}

// Fingerprint hashes the definition without grants, which a job reads at its cutover, and without the replica identity, which a job sets
// itself. Jobs store the hash, so a new field of Table must stay out of the JSON of every table that format 1 could describe.
func (t Table) Fingerprint() Fingerprint {
	f := Fingerprint{File: t.FileNode}
	t.Columns = slices.Clone(t.Columns)
	for i := range t.Columns {
		f.Columns, t.Columns[i].Version = f.Columns+t.Columns[i].Version+" ", ""
	}
	t.FileNode, t.ClusteredIndex = 0, ""
	t.Grants, t.HasGrants, t.ReplicaIdentity, t.ReplicaIndex = nil, false, "", ""
	t.Indexes, t.Constraints = slices.Clone(t.Indexes), slices.Clone(t.Constraints)
	// REINDEX CONCURRENTLY builds an invalid copy of an index, and the index then has the copy's OID. Neither alters the table.
	t.Indexes = slices.DeleteFunc(t.Indexes, func(index Index) bool { return !index.Valid && t.Kind == Ordinary })
	for i := range t.Indexes {
		t.Indexes[i].OID = 0
	}
	slices.SortFunc(t.Indexes, func(a, b Index) int { return strings.Compare(a.Name, b.Name) })
	for i := range t.Constraints {
		t.Constraints[i].IndexOID = 0
	}
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(t) // plain data always encodes
	f.Definition = hex.EncodeToString(sum.Sum(nil))
	return f
}
