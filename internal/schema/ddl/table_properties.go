package ddl

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

var firings = map[string]string{"D": "DISABLE", "R": "ENABLE REPLICA", "A": "ENABLE ALWAYS"}

// TriggersCommentsAndOwner gives a staged table def's triggers, comments and owner.
func TriggersCommentsAndOwner(staged sqltext.Name, def catalog.Table) []string {
	owner := sqltext.Ident(def.Owner)
	return slices.Concat(Triggers(staged, def), Comments(staged, def), []string{
		// A table can be given only to a role that could have created it.
		"GRANT CREATE ON SCHEMA " + sqltext.Ident(staged.Schema) + " TO " + owner,
		"ALTER TABLE " + staged.String() + " OWNER TO " + owner,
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
		if firing, unusual := firings[t.Firing]; unusual {
			statements = append(statements, "ALTER TABLE "+table.String()+" "+firing+" TRIGGER "+name)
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

// CommentsAndTablespaces gives what Complete adds on the coordinator def's comments and tablespaces. A router's mirrors bring their own.
func CommentsAndTablespaces(table sqltext.Name, def catalog.Table) []string {
	statements := ConstraintComments(table, slices.DeleteFunc(slices.Clone(def.Constraints), func(c catalog.Constraint) bool { return c.Kind == catalog.ForeignKey }))
	statements = append(statements, ConstraintComments(table, def.UnvalidatedNotNulls())...)
	for _, index := range def.Indexes {
		if !index.Valid {
			continue
		}
		object := "INDEX " + table.Sibling(index.Name).String()
		if statements = append(statements, comment(object, index.Comment)...); index.Tablespace != "" {
			statements = append(statements, "ALTER "+object+" SET TABLESPACE "+sqltext.Ident(index.Tablespace))
		}
	}
	return statements
}

func comment(object, text string) []string {
	if text == "" {
		return nil
	}
	return []string{"COMMENT ON " + object + " IS " + sqltext.Literal(text)}
}

// Privileges are those on a table or a sequence.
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
	grants := slices.Clone(want.Grants)
	slices.SortStableFunc(grants, func(a, b catalog.Grant) int { return rank(a, owner) - rank(b, owner) })
	for _, g := range grants {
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

func rank(g catalog.Grant, owner string) int {
	if g.Grantee == owner {
		return 0
	}
	return 1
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

// LockView locks a view exclusively. LOCK would also take every table that it reads.
func LockView(view catalog.View) string {
	return "ALTER VIEW " + view.Name.String() + " OWNER TO " + sqltext.Ident(view.Owner)
}
