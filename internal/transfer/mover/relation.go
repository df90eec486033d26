package mover

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
)

// ErrAltered says that a table was changed behind the job's back.
var ErrAltered = errors.New("the table's definition was changed while the job ran")

// relation turns the changes of one source into statements for its targets.
type relation struct {
	source
	described *pglogrepl.RelationMessage
	hasher    *shardkey.Hasher
	keyColumn int
	// positions holds, for each column that is written, where it is in a message.
	positions  []int
	statements *statements
}

// row holds one value for each column that is written.
type row []*pglogrepl.TupleDataColumn

func unchanged(value *pglogrepl.TupleDataColumn) bool {
	return value.DataType == pglogrepl.TupleDataTypeToast
}

func newRelation(conn *cluster.Conn, src source, stream string, m *pglogrepl.RelationMessage) (*relation, error) {
	hasher, err := src.hasher(conn)
	if err != nil {
		return nil, err
	}
	rel := &relation{source: src, described: m, hasher: hasher, keyColumn: src.columnIndex(src.TargetKey.Column), statements: newStatements(src.Table, stream)}
	for _, column := range m.Columns {
		if _, known := src.Def.Column(column.Name); !known {
			return nil, fmt.Errorf("%w: %s now has a column %q", ErrAltered, src.Name, column.Name)
		}
	}
	for i, column := range src.Def.StoredColumns() {
		position := slices.IndexFunc(m.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == column.Name })
		if position < 0 {
			return nil, fmt.Errorf("%w: %s no longer has the column %q", ErrAltered, src.Name, column.Name)
		}
		// An old row holds only the columns that are flagged as the replica identity.
		needed := NeedsWholeRows(src.Def, src.splits()) || slices.Contains(rel.statements.lookup, i)
		if needed && m.Columns[position].Flags == 0 {
			return nil, fmt.Errorf("%w: the replica identity of %s no longer has the column %q", ErrAltered, src.Name, column.Name)
		}
		rel.positions = append(rel.positions, position)
	}
	return rel, nil
}

func (rel *relation) describedBy(m *pglogrepl.RelationMessage) bool {
	return slices.EqualFunc(rel.described.Columns, m.Columns, func(a, b *pglogrepl.RelationMessageColumn) bool { return *a == *b })
}

func (rel *relation) row(tuple *pglogrepl.TupleData) row {
	values := make(row, len(rel.positions))
	for i, position := range rel.positions {
		values[i] = tuple.Columns[position]
	}
	return values
}

// route returns the parts that hold a row, as a half-open range.
func (rel *relation) route(values row) (first, end int, err error) {
	if rel.hasher == nil {
		first, end = rel.parts()
		return first, end, nil
	}
	first, err = rel.hasher.Text(values[rel.keyColumn].Data)
	return first, first + 1, err
}

// forParts repeats a change for each part that holds a row.
func (rel *relation) forParts(values row, c change) ([]change, error) {
	first, end, err := rel.route(values)
	changes := make([]change, 0, end-first)
	for c.part = first; c.part < end; c.part++ {
		changes = append(changes, c)
	}
	return changes, err
}

func (rel *relation) insert(tuple *pglogrepl.TupleData) ([]change, error) {
	return rel.insertRow(rel.row(tuple))
}

func (rel *relation) insertRow(values row) ([]change, error) {
	if slices.ContainsFunc(values, unchanged) {
		return nil, fmt.Errorf("a change to %s lacks a toasted value", rel.Name)
	}
	return rel.forParts(values, rel.statements.insert(values))
}

func (rel *relation) delete(m *pglogrepl.DeleteMessage) ([]change, error) {
	former := rel.row(m.OldTuple)
	return rel.forParts(former, rel.statements.delete(former))
}

func (rel *relation) update(m *pglogrepl.UpdateMessage) ([]change, error) {
	values := rel.row(m.NewTuple)
	if m.OldTuple == nil {
		return rel.forParts(values, rel.statements.update(values, values))
	}
	former, whole := rel.row(m.OldTuple), slices.Clone(values)
	for i := range whole {
		if unchanged(whole[i]) && former[i].Data != nil {
			whole[i] = former[i]
		}
	}
	from, _, fromErr := rel.route(former)
	to, _, toErr := rel.route(whole)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	if from == to {
		return rel.forParts(former, rel.statements.update(former, values))
	}
	leave := rel.statements.delete(former)
	leave.part = from
	arrive, err := rel.insertRow(whole)
	return append([]change{leave}, arrive...), err
}

func (rel *relation) truncate() ([]change, error) {
	var changes []change
	for part, end := rel.parts(); part < end; part++ {
		changes = append(changes, change{statement: rel.statements.truncate(rel.index), part: part})
	}
	return changes, nil
}
