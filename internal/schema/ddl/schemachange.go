package ddl

import (
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// JoinNames returns quoted names with commas between them.
func JoinNames(names []sqltext.Name) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = name.String()
	}
	return strings.Join(texts, ", ")
}

func clauseIf(wanted bool, clause string) string {
	if wanted {
		return clause
	}
	return ""
}

// DropAll returns one DROP for several relations.
func (k Kind) DropAll(names []sqltext.Name, ifExists, cascade bool) string {
	return "DROP " + string(k) + " " + clauseIf(ifExists, "IF EXISTS ") + JoinNames(names) + clauseIf(cascade, " CASCADE")
}

// Truncate returns one TRUNCATE for several tables.
func Truncate(tables []sqltext.Name, restartIdentity, cascade bool) string {
	return "TRUNCATE " + JoinNames(tables) + clauseIf(restartIdentity, " RESTART IDENTITY") + clauseIf(cascade, " CASCADE")
}

// DropMirrors returns the statements that drop mirrors.
func DropMirrors(mirrors []Mirror, cascade bool) (statements []string) {
	for _, m := range mirrors {
		statements = append(statements, m.Drop+clauseIf(cascade, " CASCADE"))
	}
	return statements
}

// SetComment returns COMMENT ON for a relation. An empty text removes the comment.
func (k Kind) SetComment(name sqltext.Name, text string) string {
	return "COMMENT ON " + string(k) + " " + name.String() + " IS " + sqltext.Literal(text)
}

// SetColumnComment is Kind.SetComment for a column.
func SetColumnComment(table sqltext.Name, column, text string) string {
	return "COMMENT ON COLUMN " + table.String() + "." + sqltext.Ident(column) + " IS " + sqltext.Literal(text)
}

// SetConstraintComment is Kind.SetComment for a constraint.
func SetConstraintComment(table sqltext.Name, constraint, text string) string {
	return "COMMENT ON CONSTRAINT " + sqltext.Ident(constraint) + " ON " + table.String() + " IS " + sqltext.Literal(text)
}

// RenameColumn renames a column of a table or of an index.
func RenameColumn(relation sqltext.Name, from, to string) string {
	return Table.Alter(relation, "RENAME COLUMN "+sqltext.Ident(from)+" TO "+sqltext.Ident(to))
}

// RenameConstraint renames a constraint.
func RenameConstraint(table sqltext.Name, from, to string) string {
	return Table.Alter(table, "RENAME CONSTRAINT "+sqltext.Ident(from)+" TO "+sqltext.Ident(to))
}

// Detach detaches a partition.
func Detach(parent, partition sqltext.Name) string {
	return Table.Alter(parent, "DETACH PARTITION "+partition.String())
}

// RestoreDefault returns the action that gives a column its default exactly as the catalog prints it.
func RestoreDefault(c catalog.Column) string {
	return "ALTER " + sqltext.Ident(c.Name) + " SET DEFAULT " + c.Expression
}

// AddUnnamedConstraint returns the action that adds a constraint under a name that PostgreSQL chooses.
func AddUnnamedConstraint(c catalog.Constraint) string { return "ADD " + c.Definition }

// AddKeyUsingIndex returns the action that turns a unique index into a constraint of the same name.
func AddKeyUsingIndex(index string, primary bool) string {
	name, kind := sqltext.Ident(index), "UNIQUE"
	if primary {
		kind = "PRIMARY KEY"
	}
	return "ADD CONSTRAINT " + name + " " + kind + " USING INDEX " + name
}

// AddValidNotNull returns the action that adds a named NOT NULL constraint, without its NOT VALID or NO INHERIT.
func AddValidNotNull(c catalog.Constraint) string {
	return "ADD CONSTRAINT " + sqltext.Ident(c.Name) + " NOT NULL " + sqltext.Ident(c.Columns[0])
}

// AddDependencyCheck returns the action that adds a check whose only purpose is to record an expression's dependencies in the catalog.
func AddDependencyCheck(name, expression string) string {
	return "ADD CONSTRAINT " + sqltext.Ident(name) + " CHECK ((" + expression + ") IS NULL) NOT VALID"
}

// CreateInterleavedSequence creates the sequence at an index among count sequences, which between them give each value of s once.
func CreateInterleavedSequence(name sqltext.Name, s catalog.Sequence, index, count int) string {
	return fmt.Sprintf("CREATE SEQUENCE %s START %d INCREMENT %d MINVALUE %d MAXVALUE %d",
		name, s.Start+int64(index)*s.Increment, int64(count)*s.Increment, s.Min, s.Max)
}

// RestartSequence sets a sequence back to its start value.
func RestartSequence(name sqltext.Name) string { return Sequence.Alter(name, "RESTART") }
