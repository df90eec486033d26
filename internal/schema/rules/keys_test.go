package rules

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
)

func TestLacksKey(t *testing.T) {
	exclusion := func(operator string) catalog.Constraint {
		return catalog.Constraint{Kind: catalog.Exclusion, IndexOID: 1, Columns: []string{"k", "during"}, Operators: []string{operator, "&&"}}
	}
	for name, c := range map[string]struct {
		index      catalog.Index
		constraint catalog.Constraint
		lacks      bool
	}{
		"a plain index":             {index: catalog.Index{Columns: []string{"id"}}},
		"unique with the key":       {index: catalog.Index{IsUnique: true, Columns: []string{"id", "k"}}},
		"unique without the key":    {index: catalog.Index{IsUnique: true, Columns: []string{"id"}}, lacks: true},
		"unique on an expression":   {index: catalog.Index{IsUnique: true, Columns: []string{""}}, lacks: true},
		"exclusion of equal keys":   {constraint: exclusion("=")},
		"exclusion of unequal keys": {constraint: exclusion("<>"), lacks: true},
	} {
		c.index.OID = 1
		if got := LacksKey(catalog.Table{Constraints: []catalog.Constraint{c.constraint}}, c.index, "k"); got != c.lacks {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestForeignKeys(t *testing.T) {
	on := func(column, onDelete, onUpdate string) catalog.Constraint {
		columns := []string{column}
		return catalog.Constraint{Columns: columns, ReferencedColumns: columns, ClearedColumns: columns, OnDelete: onDelete, OnUpdate: onUpdate}
	}
	colocated := func(c catalog.Constraint, triggers catalog.Event) ForeignKey {
		return ForeignKey{Constraint: c, FromKey: "k", ToKey: "k", Colocated: true, Triggers: triggers}
	}
	toReference := func(c catalog.Constraint) ForeignKey {
		return ForeignKey{Constraint: c, FromKey: "k", ToReference: true}
	}
	deferred, clearsOther := on("id", "a", "a"), on("k", "n", "a")
	deferred.IsDeferrable, deferred.Definition = true, "FOREIGN KEY (id) REFERENCES r(id) DEFERRABLE INITIALLY DEFERRED"
	clearsOther.ClearedColumns = []string{"id"}
	for name, c := range map[string]struct {
		fk   ForeignKey
		want Violations
		// safe is the actions on delete and on update that WithoutUnsafeActions leaves.
		safe string
	}{
		"from a local table":           {ForeignKey{Constraint: on("k", "a", "a"), ToKey: "k"}, FromLocal, "aa"},
		"to a local table":             {ForeignKey{Constraint: on("k", "a", "a"), FromKey: "k"}, ToLocal, "aa"},
		"to another group":             {ForeignKey{Constraint: on("k", "a", "a"), FromKey: "k", ToKey: "k"}, NotColocated, "aa"},
		"without the keys":             {colocated(on("id", "a", "a"), 0), KeysUnmatched, "aa"},
		"cascades within a shard":      {colocated(on("k", "c", "c"), catalog.OnInsert), 0, "cc"},
		"update clears the key":        {colocated(on("k", "a", "n"), 0), ClearsKey, "aa"},
		"delete resets the key":        {colocated(on("k", "d", "r"), 0), ClearsKey, "ar"},
		"delete clears another column": {toReference(clearsOther), 0, "na"},
		"past a delete trigger":        {colocated(on("k", "c", "c"), catalog.OnDelete), SkipsTriggers, "ac"},
		"past an update trigger":       {colocated(on("k", "c", "c"), catalog.OnUpdate), SkipsTriggers, "ca"},
		"a reference cascades the key": {toReference(on("k", "c", "c")), CascadesKey, "ca"},
		"a reference cascades a value": {toReference(on("id", "n", "c")), 0, "nc"},
		"deferred to a reference":      {toReference(deferred), Deferred, "aa"},
	} {
		safe := c.fk.WithoutUnsafeActions()
		if got := c.fk.Violations(); got != c.want || safe.OnDelete+safe.OnUpdate != c.safe {
			t.Errorf("%s: violations %b, want %b; safe actions %s%s, want %s", name, got, c.want, safe.OnDelete, safe.OnUpdate, c.safe)
		}
	}
}
