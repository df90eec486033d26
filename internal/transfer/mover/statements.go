package mover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	// maxShapes bounds the statements kept for one table. A shape is the kind of a change, with the columns that it sets or finds NULL.
	maxShapes = 256
	// maxNarrowing is how many columns narrow the search for a row that has no key.
	maxNarrowing = 4
)

// statement is SQL that fits any of a table's targets.
type statement struct {
	table *Table
	sql   func(target sqltext.Name) string
	// hitsOne says that it must affect exactly one row, or else the target differs from its source.
	hitsOne bool
	// setup, if set, gives SQL to run on a target before the statement's first use there.
	setup func(target sqltext.Name) string
}

// statements writes and remembers the SQL for the changes of one table.
type statements struct {
	table   *Table
	columns []catalog.Column
	// lookup holds the columns by which a row is looked up, each with its equality
	// operator. Unless they are a key, the whole row is compared too.
	lookup    []int
	operators []string
	keyed     bool
	setup     func(sqltext.Name) string
	shapes    map[string]*statement
	shape     []byte
}

func newStatements(t *Table, stream string) *statements {
	s := &statements{table: t, columns: t.Def.StoredColumns(), shapes: map[string]*statement{}}
	if key, found := t.Def.RowKey(); found {
		s.keyed, s.operators = true, key.Equalities
		for _, name := range key.Columns {
			s.lookup = append(s.lookup, t.columnIndex(name))
		}
		return s
	}
	var names, fixed []string
	key := cmp.Or(t.TargetKey.Column, t.SourceKey.Column)
	for i, c := range s.columns {
		keyType, simple := shardkey.TypeOf(c.TypeOID)
		if c.Name == key || simple && keyType != shardkey.Text && len(s.lookup) < maxNarrowing {
			s.lookup, s.operators, names = append(s.lookup, i), append(s.operators, "="), append(names, c.Name)
			if keyType != shardkey.Text {
				fixed = append(fixed, c.Name)
			}
		}
	}
	// Without an index, each change would read its whole target. A table with checks
	// pending cannot be indexed, but then it has the index of those checks.
	indexed := slices.ContainsFunc(t.Def.Indexes, func(index catalog.Index) bool {
		return !index.Immediate || index.Valid && !index.Partial && slices.Contains(names, index.Columns[0])
	})
	if !indexed && len(names) > 0 {
		body := "(" + sqltext.Idents(fixed) + ")"
		if len(fixed) == 0 {
			body = "USING hash (" + sqltext.Ident(key) + ")"
		}
		s.setup = func(target sqltext.Name) string {
			return fmt.Sprintf("SELECT shardhelm.add_finder(%s, %s, %s)", sqltext.Literal(stream), target.Regclass(), sqltext.Literal(body))
		}
	}
	return s
}

// cached returns the statement of the current shape, which build writes the first time.
func (s *statements) cached(build func() *statement) *statement {
	known := s.shapes[string(s.shape)]
	if known == nil {
		if len(s.shapes) == maxShapes {
			clear(s.shapes)
		}
		known = build()
		known.table = s.table
		s.shapes[string(s.shape)] = known
	}
	return known
}

func (s *statements) insert(values row) change {
	s.shape = append(s.shape[:0], 'I')
	return change{params: data(values), statement: s.cached(func() *statement {
		params := make([]string, len(s.columns))
		for i := range params {
			params[i] = fmt.Sprintf("$%d", i+1)
		}
		rest := " (" + sqltext.Idents(catalog.ColumnNames(s.columns)) + ") VALUES (" + strings.Join(params, ", ") + ")"
		return &statement{sql: func(target sqltext.Name) string { return "INSERT INTO " + target.String() + rest }}
	})}
}

func (s *statements) delete(former row) change {
	s.shape = append(s.shape[:0], 'D')
	return change{params: s.find(former), statement: s.cached(func() *statement {
		where := s.where(former)
		return &statement{hitsOne: true, setup: s.setup, sql: func(target sqltext.Name) string {
			return "DELETE FROM " + target.String() + where(target)
		}}
	})}
}

// update leaves alone each toasted value that the change did not touch.
func (s *statements) update(former, values row) change {
	s.shape = append(s.shape[:0], 'U')
	params := s.find(former)
	taken := len(params)
	for _, value := range values {
		if unchanged(value) {
			s.shape = append(s.shape, '-')
		} else {
			s.shape, params = append(s.shape, '+'), append(params, value.Data)
		}
	}
	return change{params: params, statement: s.cached(func() *statement {
		var sets []string
		for i, value := range values {
			if !unchanged(value) {
				sets = append(sets, fmt.Sprintf("%s = $%d", sqltext.Ident(s.columns[i].Name), taken+len(sets)+1))
			}
		}
		first := sqltext.Ident(s.columns[0].Name)
		set, where := cmp.Or(strings.Join(sets, ", "), first+" = "+first), s.where(former)
		return &statement{hitsOne: true, setup: s.setup, sql: func(target sqltext.Name) string {
			return "UPDATE " + target.String() + " SET " + set + where(target)
		}}
	})}
}

// find returns the parameters of where, and adds to the shape what where depends on.
func (s *statements) find(former row) [][]byte {
	if s.keyed {
		params := make([][]byte, len(s.lookup), len(s.lookup)+len(former))
		for i, column := range s.lookup {
			params[i] = former[column].Data
		}
		return params
	}
	for _, column := range s.lookup {
		s.shape = append(s.shape, former[column].DataType)
	}
	return data(former)
}

func (s *statements) where(former row) func(sqltext.Name) string {
	var conditions []string
	for i, column := range s.lookup {
		c, param := s.columns[column], column+1
		if s.keyed {
			param = i + 1
		}
		if former[column].Data == nil {
			conditions = append(conditions, sqltext.Ident(c.Name)+" IS NULL")
		} else {
			conditions = append(conditions, fmt.Sprintf("%s %s $%d::%s", sqltext.Ident(c.Name), s.operators[i], param, c.Type))
		}
	}
	if s.keyed {
		return func(sqltext.Name) string { return " WHERE " + strings.Join(conditions, " AND ") }
	}
	// Rows are compared as text, since json and point have no equality. Of equal rows, any one will do.
	params := make([]string, len(s.columns))
	for i, c := range s.columns {
		params[i] = fmt.Sprintf("$%d::%s", i+1, c.Type)
	}
	conditions = append(conditions, fmt.Sprintf("ROW(%s)::text = ROW(%s)::text", sqltext.Idents(catalog.ColumnNames(s.columns)), strings.Join(params, ", ")))
	return func(target sqltext.Name) string {
		return " WHERE ctid = (SELECT ctid FROM " + target.String() + " WHERE " + strings.Join(conditions, " AND ") + " LIMIT 1)"
	}
}

// truncate removes from a target the rows that came from one source.
func (s *statements) truncate(source int) *statement {
	if sources := len(s.table.Sources); sources > 1 {
		return &statement{table: s.table, sql: func(target sqltext.Name) string {
			return fmt.Sprintf("DELETE FROM %s WHERE %s = %d", target, s.table.SourceKey.shardOf(sources), source)
		}}
	}
	s.shape = append(s.shape[:0], 'T')
	return s.cached(func() *statement {
		return &statement{sql: func(target sqltext.Name) string { return "SELECT shardhelm.empty(" + target.Regclass() + ")" }}
	})
}

func data(values row) [][]byte {
	params := make([][]byte, len(values))
	for i, value := range values {
		params[i] = value.Data
	}
	return params
}
