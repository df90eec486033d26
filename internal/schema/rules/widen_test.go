package rules

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
)

func TestHasGeneratedID(t *testing.T) {
	for _, c := range []struct {
		column        catalog.Column
		primary, want bool
	}{
		{catalog.Column{Name: "n", Identity: "d"}, false, true},
		{catalog.Column{Name: "n", Expression: "nextval('public.s'::regclass)"}, false, true},
		{catalog.Column{Name: "n", Expression: "gen_random_uuid()"}, true, true},
		{catalog.Column{Name: "n", Expression: "(public.uuid_generate_v4())::text"}, true, true},
		{catalog.Column{Name: "id", Type: "uuid"}, true, true},
		{catalog.Column{Name: "api_key", Type: "uuid", Expression: "gen_random_uuid()"}, false, false},
		{catalog.Column{Name: "request", Type: "uuid"}, true, false},
		{catalog.Column{Name: "n", Expression: "public.uuid_generate_v5(a, b)"}, true, false},
		{catalog.Column{Name: "id", Type: "text"}, true, false},
	} {
		def := catalog.Table{Columns: []catalog.Column{c.column}}
		if c.primary {
			def.Constraints = []catalog.Constraint{{Kind: catalog.PrimaryKey, Columns: []string{c.column.Name}}}
		}
		if got := HasGeneratedID(def, []string{c.column.Name}); got != c.want {
			t.Errorf("%+v, in the primary key %t: got %t", c.column, c.primary, got)
		}
	}
}

func TestImpliesKey(t *testing.T) {
	projects := catalog.Table{Columns: []catalog.Column{{Name: "id", Identity: "d"}, {Name: "slug"}, {Name: "k"}}}
	key := func(columns, referenced []string) ForeignKey {
		return ForeignKey{Constraint: catalog.Constraint{Columns: columns, ReferencedColumns: referenced}, FromKey: "k", ToKey: "k", Colocated: true}
	}
	for name, c := range map[string]struct {
		fk   ForeignKey
		want bool
	}{
		"narrow":         {key([]string{"project"}, []string{"id"}), true},
		"wide":           {key([]string{"project", "k"}, []string{"id", "k"}), true},
		"onto a slug":    {key([]string{"project"}, []string{"slug"}), false},
		"another column": {key([]string{"other"}, []string{"id"}), false},
		"keys unmatched": {key([]string{"project", "k"}, []string{"id", "slug"}), false},
	} {
		if got := c.fk.ImpliesKey(catalog.Index{Columns: []string{"project", "name"}}, projects); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
		if c.fk.ImpliesKey(catalog.Index{Columns: []string{"project"}, Body: "(project) NULLS NOT DISTINCT"}, projects) {
			t.Errorf("%s: rows that agree in a NULL are said to have one key", name)
		}
	}
}
