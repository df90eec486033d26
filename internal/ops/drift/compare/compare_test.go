package compare

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func TestDifferencesAndTheirRepair(t *testing.T) {
	columns := func(c ...catalog.Column) catalog.Table { return catalog.Table{Columns: c} }
	constraint := func(kind string, valid bool) catalog.Table {
		return catalog.Table{Constraints: []catalog.Constraint{{Name: "c", Kind: kind, Definition: "DEF", Valid: valid}}}
	}
	index := func(body string, valid bool) catalog.Table {
		return catalog.Table{Indexes: []catalog.Index{{OID: 1, Name: "i", Body: body, Valid: valid}}}
	}
	a, b := catalog.Column{Name: "a", Type: "text"}, catalog.Column{Name: "b", Type: "text"}
	const alter = "ALTER TABLE app.t "
	for _, c := range []struct {
		role                  Role
		have, want            catalog.Table
		messages, sql, hazard string
	}{
		{Shard, columns(b, a), columns(a, b), "", "", ""},
		{Copy, columns(b), columns(a, b), "Column a is missing. Column b is out of order.",
			alter + "ADD COLUMN a text; " + alter + "DROP COLUMN b; " + alter + "ADD COLUMN b text", dropsColumn},
		{Shard, columns(a, b), columns(a), "Column b is not in the template.", alter + "DROP COLUMN b", dropsColumn},
		{Router, columns(a, b), columns(a), "Column b is not in the template.", alter + "DROP COLUMN b", ""},
		{Shard, columns(catalog.Column{Name: "a", Type: "date"}), columns(a), "Column a has another type.",
			alter + "ALTER a TYPE text USING a::text; SELECT shardhelm.guard_now('app.t'::pg_catalog.regclass)", convertsColumn},
		{Shard, columns(catalog.Column{Name: "a", Type: "text", Identity: "a", Expression: "1", NotNull: true}), columns(a),
			"Column a differs in its identity. Column a has another default. Column a is NOT NULL, unlike the template's.",
			alter + "ALTER a DROP IDENTITY; " + alter + "ALTER a DROP NOT NULL; ALTER TABLE ONLY app.t ALTER a DROP DEFAULT", ""},
		{Shard, columns(), constraint(catalog.Check, true), "Constraint c is missing.", alter + "ADD CONSTRAINT c DEF", ""},
		{Shard, constraint(catalog.Check, false), constraint(catalog.Check, true), "Constraint c is not validated.", alter + "VALIDATE CONSTRAINT c", ""},
		{Router, constraint(catalog.Check, false), constraint(catalog.Check, true), "", "", ""},
		{Copy, constraint(catalog.ForeignKey, true), columns(), "Foreign key c is not in the template.", alter + "DROP CONSTRAINT IF EXISTS c", ""},
		{ReferenceTable, constraint(catalog.ForeignKey, true), columns(), "", "", ""},
		{Shard, index("(b)", true), index("(a)", true), "Index i has another definition.", "DROP INDEX IF EXISTS app.i; CREATE INDEX i ON app.t (a)", ""},
		{Shard, index("(a)", false), index("(a)", true), "Index i is not valid.", "REINDEX INDEX app.i", ""},
		{Shard, columns(), index("(a)", false), "", "", ""},
	} {
		site := Site{Table: &Table{Family: ddl.Family{{}}}, Role: c.role}
		table := &comparison{site: site, name: sqltext.Name{Schema: "app", Name: "t"}, have: c.have, want: c.want}
		table.compareColumns()
		table.compareConstraints()
		table.compareIndexes()
		result, v := Result{Site: site, Differences: table.found}, verdict.New()
		result.AddToVerdict(&v)
		var messages, hazards []string
		for _, d := range result.Differences {
			messages = append(messages, d.Message)
		}
		for _, hazard := range v.Hazards {
			hazards = append(hazards, hazard.Code)
		}
		got := [...]string{strings.Join(messages, " "), strings.Join(result.Statements(AllStages), "; "), strings.Join(hazards, " ")}
		if want := [...]string{c.messages, c.sql, c.hazard}; got != want {
			t.Errorf("%s\n got: %q\nwant: %q", c.role, got, want)
		}
	}
}

func TestStatementsDropParentsFirstAndAddThemLast(t *testing.T) {
	result := Result{Differences: []Difference{{fixes: []fix{
		{addParts, 0, []string{"add parent"}}, {addParts, 1, []string{"add child"}},
		{dropParts, 1, []string{"drop child"}}, {dropParts, 0, []string{"drop parent"}},
	}}}}
	for last, want := range map[Stage]string{ColumnStages: "drop parent, drop child", AllStages: "drop parent, drop child, add child, add parent"} {
		if got := strings.Join(result.Statements(last), ", "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
