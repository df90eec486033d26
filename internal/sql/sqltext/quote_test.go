package sqltext

import (
	"slices"
	"strings"
	"testing"
)

func TestQuoting(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Ident("events_2"), `events_2`},
		{Ident("Events"), `"Events"`},
		{Ident("2fast"), `"2fast"`},
		{Ident("größe"), `"größe"`},
		{Ident(`a"b`), `"a""b"`},
		{Ident("user"), `"user"`},
		{Ident("system_user"), `"system_user"`},
		{Idents([]string{"a", "order"}), `a, "order"`},
		{Literal(""), `''`},
		{Literal("it's"), `'it''s'`},
		{Literal(`a\'`), `E'a\\'''`},
		{DollarQuote("x", "SELECT 1"), `$x$SELECT 1$x$`},
		{DollarQuote("x", "$x$ $x_"), `$x__$$x$ $x_$x__$`},
		{Options([]string{"fillfactor=70", "note=a=b"}), `fillfactor = '70', note = 'a=b'`},
		{SearchPath([]string{"My Extensions"}), `pg_catalog, "My Extensions"`},
		{Name{Schema: "a.b", Name: "t"}.String(), `"a.b".t`},
		{Name{Name: "it's"}.Regclass(), `'"it''s"'::pg_catalog.regclass`},
	} {
		if c.got != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

func TestWithSearchPathCanBeUndone(t *testing.T) {
	statements := []string{"CREATE VIEW v AS\nSELECT '$sql$', $do$; PERFORM $do$", "DROP TABLE t"}
	if got := WithSearchPath(nil, statements...); !slices.Equal(got, statements) {
		t.Errorf("with no schemas, the statements became %q", got)
	}
	for i, wrapped := range WithSearchPath([]string{"ext"}, statements...) {
		if !strings.Contains(wrapped, "SET LOCAL search_path = pg_catalog, ext;") {
			t.Errorf("%s does not set the path", wrapped)
		}
		if got := WithoutSearchPath(wrapped); got != statements[i] {
			t.Errorf("got %q, want %q", got, statements[i])
		}
	}
}
