package drift

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// misread is what format 1 got wrong of a table. It made definitions again with pg_catalog alone on the search path, so
// IS DISTINCT FROM, NULLIF, CASE and JOIN USING came to compare citext as text: on the template, and from there on everywhere.
type misread struct {
	// differences are those of the template, of the router's triggers and of the views on it.
	differences []difference
	// original holds, by the table's number, the parts of a reference table that compare as text on the coordinator too.
	original map[catalog.Part]bool
	// objects are the shared objects that the table needs.
	objects []sharedobj.Object
}

// findMisread looks at a table from format 1, and corrects the definitions that its sites are compared with.
func (s *subject) findMisread(ctx context.Context, q *queries.Queries) error {
	if old, err := q.IsFromFormat1(ctx, s.root().ID); err != nil || !old {
		return err
	}
	schemas, err := q.ListTextLikeSchemas(ctx)
	if err != nil {
		return err
	}
	var templates []uint32
	for _, m := range s.family {
		templates = append(templates, m.Def.OID)
	}
	objects, err := sharedobj.Needed(ctx, q, templates...)
	if err := new(verdict.New()).Absorb(err); err != nil || len(objects) == 0 {
		return err
	}
	s.misread = &misread{original: map[catalog.Part]bool{}, objects: objects}
	for position := 0; position < len(s.family) && len(schemas) > 0; position++ {
		if err := s.correctTemplate(ctx, q, position, schemas); err != nil {
			return err
		}
		if err := s.correctRouter(ctx, q, position, schemas); err != nil {
			return err
		}
	}
	return nil
}

func (s *subject) correctTemplate(ctx context.Context, q *queries.Queries, position int, schemas []string) error {
	m := &s.family[position]
	expressions, err := catalog.ReadExpressions(ctx, q, m.Def.OID, m.Router)
	if err != nil {
		return err
	}
	wrong := func(kind, name string) catalog.Expression {
		if m.Reference() && expressions[catalog.Part{Relation: m.Router, Kind: kind, Name: name}].ComparesAsText {
			s.misread.original[catalog.Part{Relation: uint32(m.ID), Kind: kind, Name: name}] = true
			return catalog.Expression{}
		}
		return expressions[catalog.Part{Relation: m.Def.OID, Kind: kind, Name: name}]
	}
	m.Def.SearchPath = append(m.Def.SearchPath, schemas...)
	c := &comparison{site: site{subject: s, role: asTemplate}, member: *m, position: position, name: ddl.Template(m.Table)}
	comments := c.at(addForeignKeys, ddl.CommentsAndTablespaces(c.name, m.Def)...)
	for i, have := range m.Def.Constraints {
		e := wrong(catalog.ConstraintPart, have.Name)
		if index := slices.IndexFunc(m.Def.Indexes, func(index catalog.Index) bool { return index.OID == have.IndexOID }); index >= 0 {
			e = wrong(catalog.IndexPart, m.Def.Indexes[index].Name)
		}
		if want := &m.Def.Constraints[i]; c.correct(label(have), &want.Definition, e) {
			c.add(misreadPart(label(have), want.Definition, have.Definition, c.dropConstraint(have), c.addConstraint(*want), comments))
		}
	}
	for i, have := range m.Def.Indexes {
		_, owned := m.Def.ConstraintOf(have)
		if want, subject := &m.Def.Indexes[i], "Index "+sqltext.Ident(have.Name); !owned && c.correct(subject, &want.Body, wrong(catalog.IndexPart, have.Name)) {
			c.add(misreadPart(subject, want.Body, have.Body, c.dropIndex(have), c.addIndex(*want), comments))
		}
	}
	for _, have := range m.Def.Columns {
		if want := have; have.IsGenerated() && m.ParentID == 0 &&
			c.correct("Generated column "+sqltext.Ident(have.Name), &want.Expression, wrong(catalog.ColumnPart, have.Name)) {
			c.add(wrongColumn(m.Name, want, have))
		}
	}
	s.misread.differences = append(s.misread.differences, c.found...)
	return nil
}

// wrongColumn is left to the operator, since a column that is added again changes its place, and takes its indexes and views with it.
func wrongColumn(table sqltext.Name, want, have catalog.Column) difference {
	column := sqltext.Ident(have.Name)
	d := misreadPart("Generated column "+column, want.Expression, have.Expression)
	d.obstacle = fmt.Sprintf("Column %s of %s may hold wrong values. Drop it and add it again as a schema change, with its indexes and views.", column, table)
	d.advice = fmt.Sprintf("ALTER TABLE %s DROP COLUMN %s, ADD COLUMN %s;", table, column, describe(want))
	return d
}

func (s *subject) correctRouter(ctx context.Context, q *queries.Queries, position int, schemas []string) error {
	m := s.family[position]
	if _, _, err := catalog.Find(ctx, q, m.Name); err != nil || m.Reference() {
		return nil //nolint:nilerr // a router that is missing is a difference of its own site
	}
	router, err := catalog.ReadNamed(ctx, q, m.Name)
	if err != nil {
		return err
	}
	dependents, err := catalog.ReadDependents(ctx, q, router.OID)
	if err != nil {
		return err
	}
	oids := []uint32{router.OID}
	for _, view := range dependents.Views {
		oids = append(oids, view.OID)
	}
	expressions, err := catalog.ReadExpressions(ctx, q, oids...)
	c := &comparison{member: m, position: position}
	for _, have := range router.Triggers {
		want, name := have, sqltext.Ident(have.Name)
		if c.correct("The condition of trigger "+name, &want.Definition, expressions[catalog.Part{Relation: router.OID, Kind: catalog.TriggerPart, Name: have.Name}]) {
			create := ddl.Triggers(m.Name, catalog.Table{Triggers: []catalog.Trigger{want}, SearchPath: slices.Concat(router.SearchPath, schemas)})
			c.add(misreadPart("The condition of trigger "+name, want.Definition, have.Definition,
				c.at(addParts, slices.Insert(create, 0, "DROP TRIGGER "+name+" ON "+m.Name.String())...)))
		}
	}
	for _, have := range dependents.Views {
		if want := have; c.correct("View "+have.Name.String(), &want.Query, expressions[catalog.Part{Relation: have.OID, Kind: catalog.QueryPart}]) {
			want.SearchPath = slices.Concat(have.SearchPath, schemas)
			// A query locks a view before the tables that it reads, and so does the repair.
			c.add(misreadPart("View "+have.Name.String(), "", "", c.at(dropForeignKeys, ddl.ReplaceView(want))))
		}
	}
	s.misread.differences = append(s.misread.differences, c.found...)
	return err
}

// correct reports whether a definition compares values as text by mistake and can be put right, and then takes
// the mistaken casts out of it. Where it also has casts that someone wrote, the two print alike, so it adds an obstacle instead.
func (c *comparison) correct(subject string, sql *string, e catalog.Expression) bool {
	if !e.ComparesAsText || e.ImplicitCasts == 0 {
		return e.ComparesAsText
	}
	if printed := len(distinctAsText.FindAllString(*sql, -1)) + len(nullifAsText.FindAllString(*sql, -1)); printed > e.ImplicitCasts {
		d := misreadPart(subject, "", *sql)
		d.obstacle = fmt.Sprintf("%s of %s also has casts to text that may be meant. Define it again from its original SQL, as a schema change.", subject, c.member.Name)
		c.add(d)
		return false
	}
	*sql = withoutTextCasts(*sql)
	return true
}

func misreadPart(subject, want, have string, fixes ...fix) difference {
	return difference{message: subject + " compares values as text, although their type has its own comparison.", want: want, have: have, fixes: fixes}
}

// comparesAsText reports whether a part of the table at the site is misread. For CASE, its printed definition does not show that.
func (c *comparison) comparesAsText(kind, name string) bool {
	return c.expressions[catalog.Part{Relation: c.relation.OID, Kind: kind, Name: name}].ComparesAsText &&
		!c.site.misread.original[catalog.Part{Relation: uint32(c.member.ID), Kind: kind, Name: name}]
}

// castToText is an operand as PostgreSQL prints it with a cast to text.
const castToText = `\(((?:'(?:[^']|'')*'|"(?:[^"]|"")*"|[\pL\pN_.$:]|\([^()]*\))+)\)::text`

var (
	distinctAsText = regexp.MustCompile(castToText + ` IS DISTINCT FROM ` + castToText)
	nullifAsText   = regexp.MustCompile(`NULLIF\(` + castToText + `, ` + castToText + `\)`)
)

// withoutTextCasts takes out the casts that PostgreSQL has added for want of the type's own operator. Where one was needed, it adds it again.
func withoutTextCasts(sql string) string {
	return nullifAsText.ReplaceAllString(distinctAsText.ReplaceAllString(sql, "$1 IS DISTINCT FROM $2"), "NULLIF($1, $2)")
}
