package ddl

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

var triggerFiringClauses = map[string]string{"D": "DISABLE", "R": "ENABLE REPLICA", "A": "ENABLE ALWAYS"}

// TriggersCommentsAndOwner gives a staged table def's triggers, comments and owner.
func TriggersCommentsAndOwner(staged sqltext.Name, def catalog.Table) []string {
	return slices.Concat(Triggers(staged, def), Comments(staged, def), []string{
		// A table can be given only to a role that could have created it.
		GrantSchemaPrivileges("CREATE", staged.Schema, def.Owner),
		Table.SetOwner(staged, def.Owner),
		SyncRouteOwners(staged),
	})
}

// Triggers gives a table def's triggers.
func Triggers(table sqltext.Name, def catalog.Table) []string {
	var statements []string
	for _, t := range def.Triggers {
		name := sqltext.Ident(t.Name)
		head, tail, _ := strings.Cut(t.Definition, " ON "+t.TableText+" ")
		statements = append(statements, def.WithSearchPath(head+" ON "+table.String()+" "+tail)...)
		if firing, unusual := triggerFiringClauses[t.Firing]; unusual {
			statements = append(statements, Table.Alter(table, firing+" TRIGGER "+name))
		}
		statements = append(statements, comment("TRIGGER "+name+" ON "+table.String(), t.Comment)...)
	}
	return statements
}

// Comments gives a table, its columns and its identity sequences def's comments.
func Comments(table sqltext.Name, def catalog.Table) []string {
	statements := comment("TABLE "+table.String(), def.Comment)
	for _, c := range def.Columns {
		statements = append(statements, comment("COLUMN "+table.String()+"."+sqltext.Ident(c.Name), c.Comment)...)
	}
	for _, s := range def.Sequences {
		if s.IsIdentity {
			statements = append(statements, comment("SEQUENCE "+table.Sibling(s.Name).String(), s.Comment)...)
		}
	}
	return append(statements, ConstraintComments(table, slices.DeleteFunc(slices.Clone(def.NotNulls), func(c catalog.Constraint) bool { return !c.Valid }))...)
}

// ConstraintComments gives some of a table's constraints their comments.
func ConstraintComments(table sqltext.Name, constraints []catalog.Constraint) []string {
	var statements []string
	for _, c := range constraints {
		statements = append(statements, comment("CONSTRAINT "+sqltext.Ident(c.Name)+" ON "+table.String(), c.Comment)...)
	}
	return statements
}

// CommentsAndTablespaces gives what AddConstraintsAndIndexes has added def's comments and tablespaces. It is for tables on the coordinator
// other than routers, whose mirrors come with their comments.
func CommentsAndTablespaces(table sqltext.Name, def catalog.Table) []string {
	statements := ConstraintComments(table, slices.DeleteFunc(slices.Clone(def.Constraints), func(c catalog.Constraint) bool { return c.Kind == catalog.ForeignKey }))
	statements = append(statements, ConstraintComments(table, def.UnvalidatedNotNulls())...)
	for _, index := range def.Indexes {
		if !index.Valid {
			continue
		}
		if statements = append(statements, CommentOfIndex(table, index)...); index.Tablespace != "" {
			statements = append(statements, Index.Alter(table.Sibling(index.Name), "SET TABLESPACE "+sqltext.Ident(index.Tablespace)))
		}
	}
	return statements
}

// CommentOfIndex gives one of a table's indexes its comment, if it has one.
func CommentOfIndex(table sqltext.Name, index catalog.Index) []string {
	return comment("INDEX "+table.Sibling(index.Name).String(), index.Comment)
}

func comment(object, text string) []string {
	if text == "" {
		return nil
	}
	return []string{"COMMENT ON " + object + " IS " + sqltext.Literal(text)}
}

// Privileges are the privileges on a table or a sequence.
type Privileges struct {
	// Explicit is false while the owner has everything and nobody else anything.
	Explicit bool
	Grants   []catalog.Grant
}

// Regrant replaces the privileges that a new table or sequence has with the wanted ones.
func Regrant(relation sqltext.Name, owner string, have, want Privileges) []string {
	var statements, grantees []string
	if have.Explicit || want.Explicit {
		grantees = []string{sqltext.Ident(owner)}
	}
	for _, g := range have.Grants {
		grantees = append(grantees, grantee(g))
	}
	if len(grantees) > 0 {
		statements = append(statements, "REVOKE ALL ON "+relation.String()+" FROM "+strings.Join(slices.Compact(grantees), ", "))
	}
	if have.Explicit && !want.Explicit {
		statements = append(statements, "GRANT ALL ON "+relation.String()+" TO "+sqltext.Ident(owner))
	}
	// The owner goes first, as it does in any table's privileges.
	isOwners := func(g catalog.Grant) bool { return g.Grantee == owner }
	owners := slices.DeleteFunc(slices.Clone(want.Grants), func(g catalog.Grant) bool { return !isOwners(g) })
	for _, g := range slices.Concat(owners, slices.DeleteFunc(slices.Clone(want.Grants), isOwners)) {
		grant := "GRANT " + g.Privilege
		if g.ColumnName != "" {
			grant += " (" + sqltext.Ident(g.ColumnName) + ")"
		}
		grant += " ON " + relation.String() + " TO " + grantee(g)
		if g.Grantable {
			grant += " WITH GRANT OPTION"
		}
		statements = append(statements, grant)
	}
	return statements
}

func grantee(g catalog.Grant) string {
	if g.Grantee == "" {
		return "PUBLIC"
	}
	return sqltext.Ident(g.Grantee)
}

// ReplaceView defines a view again, so that it reads whatever now has the names in its query.
func ReplaceView(view catalog.View) string {
	replace := "CREATE OR REPLACE VIEW " + view.Name.String()
	if len(view.Options) > 0 {
		replace += " WITH (" + sqltext.Options(view.Options) + ")"
	}
	return sqltext.WithSearchPath(view.SearchPath, replace+" AS "+strings.TrimSuffix(view.Query, ";"))[0]
}

// LockView locks a view exclusively by giving it the owner that it has. LOCK TABLE would also lock every table that the view reads.
func LockView(view catalog.View) string { return View.SetOwner(view.Name, view.Owner) }
