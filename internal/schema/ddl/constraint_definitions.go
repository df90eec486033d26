package ddl

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// AddConstraint returns the ALTER TABLE action that adds a constraint under its name.
func AddConstraint(c catalog.Constraint) string {
	definition := c.Definition
	if len(c.IndexOptions) > 0 {
		// PostgreSQL leaves the index's options out. They go before DEFERRABLE.
		end := strings.LastIndex(definition, ")") + 1
		definition = definition[:end] + " WITH (" + sqltext.Options(c.IndexOptions) + ")" + definition[end:]
	}
	return "ADD CONSTRAINT " + sqltext.Ident(c.Name) + " " + definition
}

// Repointed returns a foreign key that refers to another table instead.
func Repointed(c catalog.Constraint, referenced sqltext.Name) catalog.Constraint {
	c.Definition = strings.Replace(c.Definition, ") REFERENCES "+c.ReferencedText+"(", ") REFERENCES "+referenced.String()+"(", 1)
	c.ReferencedSchema, c.ReferencedName, c.ReferencedText = referenced.Schema, referenced.Name, referenced.String()
	return c
}

// Unvalidated returns the constraint as NOT VALID, so that adding it reads no existing rows.
func Unvalidated(c catalog.Constraint) catalog.Constraint {
	if c.Valid {
		c.Valid, c.Definition = false, c.Definition+" NOT VALID"
	}
	return c
}

// CheckConstraintOf returns the check constraint with a name and a condition.
func CheckConstraintOf(name, condition string) catalog.Constraint {
	return catalog.Constraint{Name: name, Kind: catalog.Check, Definition: "CHECK (" + condition + ")", Valid: true}
}

var foreignKeyActionWords = map[string]string{catalog.Restrict: "RESTRICT", catalog.Cascade: "CASCADE", catalog.SetNull: "SET NULL", catalog.SetDefault: "SET DEFAULT"}

// ForeignKeyOptions returns as much of a foreign key's definition as PrintForeignKey reads.
func ForeignKeyOptions(matchFull, deferrable, deferred bool) string {
	return ")" + clauseIf(matchFull, " MATCH FULL") + clauseIf(deferrable, " DEFERRABLE") + clauseIf(deferred, " INITIALLY DEFERRED")
}

// PrintForeignKey writes a foreign key's definition anew from its fields, after its columns or actions have been changed.
func PrintForeignKey(fk catalog.Constraint) string {
	sql := "FOREIGN KEY (" + sqltext.Idents(fk.Columns) + ") REFERENCES " + fk.Referenced().String() +
		clauseIf(len(fk.ReferencedColumns) > 0, " ("+sqltext.Idents(fk.ReferencedColumns)+")")
	if fk.MatchFull() {
		sql += " MATCH FULL"
	}
	if fk.OnUpdate != catalog.NoAction {
		sql += " ON UPDATE " + foreignKeyActionWords[fk.OnUpdate]
	}
	if fk.OnDelete != catalog.NoAction {
		sql += " ON DELETE " + foreignKeyActionWords[fk.OnDelete]
	}
	if catalog.ClearsColumns(fk.OnDelete) {
		sql += " (" + sqltext.Idents(fk.ClearedColumns) + ")"
	}
	if sql += fk.Deferral(); !fk.Enforced() {
		sql += " NOT ENFORCED"
	}
	return sql
}

// WithLastColumn adds a column at the end of the first list in an index's or a constraint's definition.
func WithLastColumn(definition, column string) string {
	end := closingBracket(definition)
	return definition[:end] + ", " + sqltext.Ident(column) + definition[end:]
}

// WideIndexBody returns a unique index's definition from USING on, with the key added. The key goes last, so that the index still
// serves every query that it served. Where the index could hold no NULL, rows with a NULL key go on conflicting with each other.
func WideIndexBody(def catalog.Table, index catalog.Index, key string, keyIsNullable bool) string {
	body := WithLastColumn(index.Body, key)
	holdsNulls := slices.ContainsFunc(index.Columns, func(name string) bool {
		column, _ := def.Column(name)
		return !column.NotNull
	})
	if !keyIsNullable || holdsNulls {
		return body
	}
	return WithNullsNotDistinct(body)
}

// WithWideIndex returns a definition in which one unique index, and its constraint, have the key added.
func WithWideIndex(def catalog.Table, index catalog.Index, key string) (catalog.Table, catalog.Index) {
	def.Columns, def.Constraints, def.Indexes = slices.Clone(def.Columns), slices.Clone(def.Constraints), slices.Clone(def.Indexes)
	column := &def.Columns[slices.IndexFunc(def.Columns, func(c catalog.Column) bool { return c.Name == key })]
	column.NotNull = column.NotNull || def.PrimaryKey().IndexOID == index.OID
	index.Body, index.Columns = WideIndexBody(def, index, key, !column.NotNull), append(slices.Clone(index.Columns), key)
	def.Indexes[slices.IndexFunc(def.Indexes, func(other catalog.Index) bool { return other.OID == index.OID })] = index
	for i := range def.Constraints {
		if c := &def.Constraints[i]; c.IndexOID == index.OID {
			kind, columns, _ := strings.Cut(strings.Replace(c.Definition, NullsNotDistinct, "", 1), " (")
			c.Definition = kind + clauseIf(strings.Contains(index.Body, NullsNotDistinct), NullsNotDistinct) + WithLastColumn(" ("+columns, key)
			c.Columns = index.Columns
		}
	}
	return def, index
}

// ForeignKeyName returns the name that PostgreSQL gives a foreign key. A number above 0 tells it from those before it.
func ForeignKeyName(table string, columns []string, number int) string {
	joined, label := strings.Join(columns, "_"), "_fkey"+clauseIf(number > 0, strconv.Itoa(number))
	// The longer part is cut until the whole fits.
	first, second := len(table), len(joined)
	for first+1+second+len(label) > sqltext.MaxIdentBytes {
		if first > second {
			first--
		} else {
			second--
		}
	}
	return strings.ToValidUTF8(table[:first], "") + "_" + strings.ToValidUTF8(joined[:second], "") + label
}

// NullsNotDistinct is the clause that makes NULLs conflict with each other in a unique index.
const NullsNotDistinct = " NULLS NOT DISTINCT"

// WithNullsNotDistinct adds NULLS NOT DISTINCT to an index's definition from USING on, unless it is there.
func WithNullsNotDistinct(body string) string {
	end := closingBracket(body) + 1
	if strings.HasPrefix(body[end:], " INCLUDE ") {
		end += closingBracket(body[end:]) + 1
	}
	return body[:end] + NullsNotDistinct + strings.TrimPrefix(body[end:], NullsNotDistinct)
}

// closingBracket returns the offset of the bracket that closes the first one in SQL that PostgreSQL has printed.
func closingBracket(sql string) int {
	var depth int
	var quote rune
	for i, r := range sql {
		switch {
		case r == quote:
			quote = 0
		case quote != 0:
		case r == '"' || r == '\'':
			quote = r
		case r == '(':
			depth++
		case r == ')':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return len(sql)
}
