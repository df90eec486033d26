package sqltext

import "testing"

func TestSameDefinition(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{`btree (json_table)`, `btree ("json_table")`, true},
		{`btree (a)`, `btree (b)`, false},
		{`btree (name)`, `btree ("Name")`, false},
		{`CHECK (v <> 'name')`, `CHECK (v <> '"name"')`, false},
		{`CHECK (v <> 'user')`, `CHECK (v <> '"user"')`, false},
		{`CHECK ("it's" <> json)`, `CHECK ("it's" <> "json")`, true},
	} {
		if got := SameDefinition(c.a, c.b); got != c.same {
			t.Errorf("SameDefinition(%s, %s) = %t", c.a, c.b, got)
		}
	}
}
