package diff

import (
	"cmp"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
)

func flag(set bool, word string) string {
	if set {
		return ":" + word
	}
	return ""
}

// summary shows each part's name with what differs, as in "a:extra b:redefined c".
func summary[T any](parts []Part[T], name func(T) string) string {
	var words []string
	for _, p := range parts {
		words = append(words, name(*cmp.Or(p.Want, p.Have))+
			flag(p.Extra(), "extra")+flag(p.Missing(), "missing")+flag(p.Redefined, "redefined")+flag(p.NotValid, "invalid"))
	}
	return strings.Join(words, " ")
}

func TestMatch(t *testing.T) {
	for _, c := range []struct{ have, want, pairs string }{
		{"", "", ""},
		{"a b", "", "a/ b/"},
		{"", "a b", "/a /b"},
		{"a b", "B A", "b/B a/A"},
		{"a x b y", "B N A", "x/ y/ b/B /N a/A"},
	} {
		var pairs []string
		for _, p := range Match(strings.Fields(c.have), strings.Fields(c.want), strings.ToLower) {
			pairs = append(pairs, *cmp.Or(p.Have, new(""))+"/"+*cmp.Or(p.Want, new("")))
		}
		if got := strings.Join(pairs, " "); got != c.pairs {
			t.Errorf("%q against %q: got %q, want %q", c.have, c.want, got, c.pairs)
		}
	}
}

func TestConstraints(t *testing.T) {
	check := func(name, definition string) catalog.Constraint {
		return catalog.Constraint{Name: name, Definition: definition, Valid: !strings.HasSuffix(definition, "NOT VALID")}
	}
	const printed = "CHECK ((shardhelm.slot((id)::bigint, 4) = 1))"
	for _, c := range []struct {
		have, want catalog.Constraint
		summary    string
	}{
		{check("c", "CHECK (a > 0)"), check("c", "CHECK (a > 0)"), "c"},
		{check("c", "CHECK (a > 0)"), check("d", "CHECK (a > 0)"), "c:extra d:missing"},
		{check("c", "CHECK (a > 1)"), check("c", "CHECK (a > 0)"), "c:redefined"},
		{check("c", "CHECK (a > 0) NOT VALID"), check("c", "CHECK (a > 0)"), "c:invalid"},
		{check("c", "CHECK (a > 0)"), check("c", "CHECK (a > 0) NOT VALID"), "c"},
		{check("c", "CHECK (a > 1) NOT VALID"), check("c", "CHECK (a > 0)"), "c:redefined:invalid"},
		{check("c", `CHECK ("json" > 0)`), check("c", "CHECK (json > 0)"), "c"},
		{check(ddl.HashCheck, printed), check(ddl.HashCheck, "CHECK (shardhelm.slot(id, 4) = 1)"), "shardhelm_hash"},
		{check(ddl.HashCheck, printed), check(ddl.HashCheck, "CHECK (shardhelm.slot(id, 4) = 2)"), "shardhelm_hash:redefined"},
		{check("c", printed), check("c", "CHECK (shardhelm.slot(id, 4) = 1)"), "c:redefined"},
	} {
		parts := Constraints([]catalog.Constraint{c.have}, []catalog.Constraint{c.want})
		if got := summary(parts, func(c catalog.Constraint) string { return c.Name }); got != c.summary {
			t.Errorf("%s against %s: got %q, want %q", c.have.Definition, c.want.Definition, got, c.summary)
		}
	}
}

func TestIndexes(t *testing.T) {
	const body = "USING btree (a)"
	for want, have := range map[string]catalog.Index{
		"i":                   {Name: "i", Body: body, Valid: true, OID: 7, Comment: "ignored"},
		"j:extra i:missing":   {Name: "j", Body: body, Valid: true},
		"i:redefined":         {Name: "i", Body: body, Valid: true, IsUnique: true},
		"i:invalid":           {Name: "i", Body: body},
		"i:redefined:invalid": {Name: "i", Body: "USING hash (a)"},
	} {
		parts := Indexes([]catalog.Index{have}, []catalog.Index{{Name: "i", Body: body, Valid: true}})
		if got := summary(parts, func(i catalog.Index) string { return i.Name }); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTriggersAndLacking(t *testing.T) {
	trigger := func(name, firing, definition string) catalog.Trigger {
		return catalog.Trigger{Name: name, Firing: firing, Definition: definition}
	}
	parts := Triggers(
		[]catalog.Trigger{trigger("a", "O", "f()"), trigger("b", "D", "f()"), trigger("c", "O", "g()"), trigger("x", "O", "f()")},
		[]catalog.Trigger{trigger("a", "O", "f()"), trigger("b", "O", "f()"), trigger("n", "O", "f()"), trigger("c", "O", "f()")})
	if got := summary(parts, func(t catalog.Trigger) string { return t.Name }); got != "x:extra a b:redefined n:missing c:redefined" {
		t.Errorf("got %q", got)
	}
	var lacking string
	for _, trigger := range Lacking(parts) {
		lacking += trigger.Name + trigger.Firing + " "
	}
	if lacking != "bO nO cO " {
		t.Errorf("lacking: got %q", lacking)
	}
}

func TestMirrorsTellACheckFromAnIndex(t *testing.T) {
	check, index := ddl.Mirror{Name: "m", Drop: "check", Add: []string{"1"}}, ddl.Mirror{Name: "m", Drop: "index", Add: []string{"2"}}
	commented := ddl.Mirror{Name: "m", Drop: "index", Add: []string{"2", "COMMENT"}}
	if got := summary(Mirrors([]ddl.Mirror{check, index}, []ddl.Mirror{check, commented}), func(m ddl.Mirror) string { return m.Drop }); got != "check index:redefined" {
		t.Errorf("got %q", got)
	}
}

func columnSummary(have, want []catalog.Column) string {
	var words []string
	for _, c := range Columns(have, want) {
		words = append(words, cmp.Or(c.Want, c.Have).Name+flag(c.Extra(), "extra")+flag(c.Missing(), "missing")+flag(c.Position, "position")+
			flag(c.Generation, "generation")+flag(c.Type, "type")+flag(c.Identity, "identity")+flag(c.Default, "default")+flag(c.NotNull, "null"))
	}
	return strings.Join(words, " ")
}

func TestColumnOrder(t *testing.T) {
	named := func(names string) (columns []catalog.Column) {
		for name := range strings.FieldsSeq(names) {
			columns = append(columns, catalog.Column{Name: name})
		}
		return columns
	}
	for _, c := range []struct{ have, want, summary string }{
		{"a b", "a b", "a b"},
		{"", "a", "a:missing"},
		{"a", "", "a:extra"},
		{"a b", "a b c", "a b c:missing"},
		{"x a y b", "a b", "x:extra y:extra a b"},
		{"a c", "a b c", "a b:missing c:position"},
		{"b a c", "a b c", "a:position b:position c:position"},
		{"a x c b", "a b c", "x:extra a b:position c:position"},
	} {
		if got := columnSummary(named(c.have), named(c.want)); got != c.summary {
			t.Errorf("%q against %q: got %q, want %q", c.have, c.want, got, c.summary)
		}
	}
}

func TestColumnDefinitions(t *testing.T) {
	type column = catalog.Column
	for _, c := range []struct {
		have, want column
		summary    string
	}{
		{column{Number: 3, Comment: "ignored", Storage: "e"}, column{}, ""},
		{column{Type: "integer"}, column{Type: "bigint"}, ":type"},
		{column{Type: `public."json"`}, column{Type: "public.json"}, ""},
		{column{Collation: `"C"`}, column{}, ":type"},
		{column{Identity: "a"}, column{Identity: "d"}, ":identity"},
		{column{NotNull: true}, column{}, ":null"},
		{column{Expression: "1"}, column{}, ":default"},
		{column{Expression: "1"}, column{Expression: "2", NotNull: true}, ":default:null"},
		{column{Expression: "1", Generated: "s"}, column{Expression: "2", Generated: "s"}, ":generation"},
		{column{Expression: "1", Generated: "s"}, column{Expression: "1", Generated: "v"}, ":generation"},
		{column{Expression: "1", Generated: "s"}, column{}, ":generation:default"},
		{column{}, column{Expression: "1", Generated: "s"}, ":generation"},
	} {
		if got := columnSummary([]column{c.have}, []column{c.want}); got != c.summary {
			t.Errorf("%+v against %+v: got %q, want %q", c.have, c.want, got, c.summary)
		}
	}
}
