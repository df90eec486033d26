package compare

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

// format1Faults is what metadata format 1 got wrong in a table. It recreated definitions with only pg_catalog on the search path, so IS DISTINCT
// FROM, NULLIF, CASE and JOIN USING came to compare citext as text, on the template and on all that was made from it.
type format1Faults struct {
	// differences are those of the template, of the router's triggers and of the views on it.
	differences []Difference
	// original holds, by the table's number, the parts of a reference table that compare as text on the coordinator too.
	original map[catalog.Part]bool
	// objects are the shared objects that the table needs.
	objects []sharedobj.Object
}

// findFormat1Faults examines a table from format 1, and corrects the definitions that its sites are compared with.
func (s *Table) findFormat1Faults(ctx context.Context, q *queries.Queries) error {
	if old, err := q.IsFromFormat1(ctx, s.Root().ID); err != nil || !old {
		return err
	}
	schemas, err := q.ListTextLikeSchemas(ctx)
	if err != nil {
		return err
	}
	var templates []uint32
	for _, m := range s.Family {
		templates = append(templates, m.Def.OID)
	}
	objects, err := sharedobj.Needed(ctx, q, templates...)
	if err := new(verdict.New()).Absorb(err); err != nil || len(objects) == 0 {
		return err
	}
	s.format1Faults = &format1Faults{original: map[catalog.Part]bool{}, objects: objects}
	for position := 0; position < len(s.Family) && len(schemas) > 0; position++ {
		if err := s.correctTemplate(ctx, q, position, schemas); err != nil {
			return err
		}
		if err := s.correctRouter(ctx, q, position, schemas); err != nil {
			return err
		}
	}
	return nil
}

func (s *Table) correctTemplate(ctx context.Context, q *queries.Queries, position int, schemas []string) error {
	m := &s.Family[position]
	expressions, err := catalog.ReadExpressions(ctx, q, m.Def.OID, m.Router)
	if err != nil {
		return err
	}
	wrong := func(kind, name string) catalog.Expression {
		if m.Reference() && expressions[catalog.Part{Relation: m.Router, Kind: kind, Name: name}].ComparesAsText {
			s.format1Faults.original[catalog.Part{Relation: uint32(m.ID), Kind: kind, Name: name}] = true
			return catalog.Expression{}
		}
		return expressions[catalog.Part{Relation: m.Def.OID, Kind: kind, Name: name}]
	}
	m.Def.SearchPath = append(m.Def.SearchPath, schemas...)
	c := &comparison{site: Site{Table: s, Role: Template}, member: *m, position: position, name: ddl.Template(m.Table)}
	comments := c.at(addForeignKeys, ddl.CommentsAndTablespaces(c.name, m.Def)...)
	for i, have := range m.Def.Constraints {
		e := wrong(catalog.ConstraintPart, have.Name)
		if index := slices.IndexFunc(m.Def.Indexes, func(index catalog.Index) bool { return index.OID == have.IndexOID }); index >= 0 {
			e = wrong(catalog.IndexPart, m.Def.Indexes[index].Name)
		}
		if want := &m.Def.Constraints[i]; c.correct(label(have), &want.Definition, e) {
			c.add(textComparison(label(have), want.Definition, have.Definition, c.dropConstraint(have), c.addConstraint(*want), comments))
		}
	}
	for i, have := range m.Def.Indexes {
		_, owned := m.Def.ConstraintOf(have)
		if want, part := &m.Def.Indexes[i], "Index "+sqltext.Ident(have.Name); !owned && c.correct(part, &want.Body, wrong(catalog.IndexPart, have.Name)) {
			c.add(textComparison(part, want.Body, have.Body, c.dropIndex(have), c.addIndex(*want), comments))
		}
	}
	for _, have := range m.Def.Columns {
		if want := have; have.IsGenerated() && m.ParentID == 0 &&
			c.correct("Generated column "+sqltext.Ident(have.Name), &want.Expression, wrong(catalog.ColumnPart, have.Name)) {
			c.add(wrongColumn(m.Name, want, have))
		}
	}
	s.format1Faults.differences = append(s.format1Faults.differences, c.found...)
	return nil
}

// wrongColumn leaves the repair to the operator, since recreating a column moves it to the end and drops its indexes and views.
func wrongColumn(table sqltext.Name, want, have catalog.Column) Difference {
	column := sqltext.Ident(have.Name)
	d := textComparison("Generated column "+column, want.Expression, have.Expression)
	d.obstacle = fmt.Sprintf("Column %s of %s may hold wrong values. Drop it and add it again as a schema change, with its indexes and views.", column, table)
	d.advice = ddl.RecreateColumn(table, want) + ";"
	return d
}

func (s *Table) correctRouter(ctx context.Context, q *queries.Queries, position int, schemas []string) error {
	m := s.Family[position]
	if _, _, err := catalog.Find(ctx, q, m.Name); err != nil || m.Reference() {
		return nil //nolint:nilerr // A missing router is reported when its own site is compared.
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
			c.add(textComparison("The condition of trigger "+name, want.Definition, have.Definition,
				c.at(addParts, slices.Insert(create, 0, ddl.DropTrigger(m.Name, have.Name))...)))
		}
	}
	for _, have := range dependents.Views {
		if want := have; c.correct("View "+have.Name.String(), &want.Query, expressions[catalog.Part{Relation: have.OID, Kind: catalog.QueryPart}]) {
			want.SearchPath = slices.Concat(have.SearchPath, schemas)
			// A query locks a view before the tables that it reads, and so does the repair.
			c.add(textComparison("View "+have.Name.String(), "", "", c.at(dropForeignKeys, ddl.ReplaceView(want))))
		}
	}
	s.format1Faults.differences = append(s.format1Faults.differences, c.found...)
	return err
}

// correct removes the mistaken casts from a definition that compares values as text, and reports whether it needs to be recreated. Casts that
// someone wrote are printed just like the mistaken ones, so if it has any, correct reports an obstacle instead.
func (c *comparison) correct(part string, sql *string, e catalog.Expression) bool {
	if !e.ComparesAsText || e.ImplicitCasts == 0 {
		return e.ComparesAsText
	}
	if printed := len(distinctAsText.FindAllString(*sql, -1)) + len(nullifAsText.FindAllString(*sql, -1)); printed > e.ImplicitCasts {
		d := textComparison(part, "", *sql)
		d.obstacle = fmt.Sprintf("%s of %s also has casts to text that may be meant. Define it again from its original SQL, as a schema change.", part, c.member.Name)
		c.add(d)
		return false
	}
	*sql = withoutTextCasts(*sql)
	return true
}

func textComparison(part, want, have string, fixes ...fix) Difference {
	return Difference{Message: part + " compares values as text, although their type has its own comparison.", Want: want, Have: have, fixes: fixes}
}

// comparesAsText reports whether a part of the table compares values as text by mistake. The printed form of a CASE does not show that.
func (c *comparison) comparesAsText(kind, name string) bool {
	return c.expressions[catalog.Part{Relation: c.relation.OID, Kind: kind, Name: name}].ComparesAsText &&
		!c.site.format1Faults.original[catalog.Part{Relation: uint32(c.member.ID), Kind: kind, Name: name}]
}

// castToText is an operand as PostgreSQL prints it with a cast to text.
const castToText = `\(((?:'(?:[^']|'')*'|"(?:[^"]|"")*"|[\pL\pN_.$:]|\([^()]*\))+)\)::text`

var (
	distinctAsText = regexp.MustCompile(castToText + ` IS DISTINCT FROM ` + castToText)
	nullifAsText   = regexp.MustCompile(`NULLIF\(` + castToText + `, ` + castToText + `\)`)
)

// withoutTextCasts removes the casts that PostgreSQL added because it could not find the type's own operator. PostgreSQL adds any that is really
// needed again.
func withoutTextCasts(sql string) string {
	return nullifAsText.ReplaceAllString(distinctAsText.ReplaceAllString(sql, "$1 IS DISTINCT FROM $2"), "NULLIF($1, $2)")
}
