package ddl

import (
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

// PrintForeignKey writes a foreign key's definition anew from its fields, after its columns or actions have been changed.
func PrintForeignKey(fk catalog.Constraint) string {
	sql := "FOREIGN KEY (" + sqltext.Idents(fk.Columns) + ") REFERENCES " + fk.Referenced().String() + " (" + sqltext.Idents(fk.ReferencedColumns) + ")"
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
