package change

import (
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
)

// ordersWith returns a family whose first member has the given constraints and indexes.
func ordersWith(parts ...any) ddl.Family {
	m := ddl.Member{Table: orders}
	for _, part := range parts {
		switch part := part.(type) {
		case catalog.Constraint:
			m.Def.Constraints = append(m.Def.Constraints, part)
		case catalog.Index:
			m.Def.Indexes = append(m.Def.Indexes, part)
		}
	}
	return ddl.Family{m}
}

func withPartition(f ddl.Family, parts ...any) ddl.Family {
	m := ordersWith(parts...)[0]
	m.ID, m.ParentID, m.Name.Name = 2, orders.ID, "part"
	return append(f, m)
}

func checkOf(oid uint32, name string) catalog.Constraint {
	return catalog.Constraint{OID: oid, Name: name, Kind: catalog.Check, Valid: true, Definition: "CHECK (v > 0)"}
}

func indexOf(oid uint32, name string, unique bool) catalog.Index {
	return catalog.Index{OID: oid, Name: name, IsUnique: unique, Valid: true, Body: "USING btree (k)"}
}

func TestAdditions(t *testing.T) {
	always := func(ddl.Member, string) bool { return true }
	old := ordersWith(checkOf(1, "c"), indexOf(2, "i", false))
	again := ordersWith(checkOf(3, "c"), indexOf(4, "i", false))
	for _, test := range []struct {
		name          string
		before, after ddl.Family
		rebuilt       func(ddl.Member, string) bool
		want          string
	}{
		{"unchanged", old, old, nil, ""},
		{"dropped", old, ordersWith(), nil, ""},
		{"a new table", nil, old, nil, "c i"},
		{"dropped and added under one name", old, again, nil, "c i"},
		{"rebuilt by a change of type", old, again, always, ""},
		{"added during a change of type", ordersWith(), again, always, "c i"},
		{"an index that a constraint adopts and renames", old, ordersWith(indexOf(2, "pkey", true)), always, ""},
		{"foreign keys, but no other constraint", ordersWith(),
			ordersWith(catalog.Constraint{OID: 5, Name: "fk", Kind: catalog.ForeignKey}, catalog.Constraint{OID: 6, Name: "u", Kind: catalog.Unique}), nil, "fk"},
		{"a partition's indexes come first, and its checks are inherited", withPartition(ordersWith()),
			withPartition(old, checkOf(7, "c"), indexOf(8, "part_i", false)), nil, "c part_i i"},
	} {
		if got := strings.Join(additionsBetween(test.before, test.after, test.rebuilt).constraintNames(), " "); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestRemirror(t *testing.T) {
	const (
		dropCheck = "ALTER TABLE public.orders DROP CONSTRAINT IF EXISTS c"
		addCheck  = "ALTER TABLE public.orders ADD CONSTRAINT c CHECK (v > 0)"
		addIndex  = "CREATE INDEX i ON public.orders USING btree (k)"
	)
	both := ordersWith(checkOf(1, "c"), indexOf(2, "u", true))
	for _, test := range []struct {
		name          string
		before, after ddl.Family
		recreate      func(ddl.Mirror) bool
		cascade       bool
		drop, add     []string
	}{
		{name: "unchanged", before: both, after: both},
		{name: "renamed", before: ordersWith(checkOf(1, "c")), after: ordersWith(checkOf(1, "d"))},
		{name: "replaced", before: ordersWith(checkOf(1, "c")), after: ordersWith(checkOf(2, "c")), drop: []string{dropCheck}, add: []string{addCheck}},
		{name: "CASCADE", before: ordersWith(checkOf(1, "c")), after: ordersWith(), cascade: true, drop: []string{dropCheck + " CASCADE"}},
		{name: "an index with a constraint's OID", before: ordersWith(checkOf(1, "c")), after: ordersWith(indexOf(1, "i", false)),
			drop: []string{dropCheck}, add: []string{addIndex}},
		{name: "recreated", before: both, after: both, recreate: isUnique,
			drop: []string{"DROP INDEX IF EXISTS public.u"}, add: []string{"CREATE UNIQUE INDEX u ON ONLY public.orders USING btree (k)"}},
		{name: "partitions first", before: withPartition(ordersWith()), after: withPartition(ordersWith(indexOf(1, "i", false)), indexOf(2, "p", false)),
			add: []string{"CREATE INDEX p ON public.part USING btree (k)", addIndex}},
	} {
		if drop, add := remirror(test.before, test.after, test.recreate, test.cascade); !slices.Equal(drop, test.drop) || !slices.Equal(add, test.add) {
			t.Errorf("%s: got %q and %q", test.name, drop, add)
		}
	}
}

func TestARouterMayOnlyLoseWhatItsTemplateLost(t *testing.T) {
	type parts = map[string]string
	before := parts{"table": "1", "column v": "1"}
	for _, test := range []struct {
		after, template parts
		want            string
	}{
		{before, before, ""},
		{parts{"table": "1", "column v": "2"}, before, "column v"},
		{parts{"table": "1", "column v": "1", "column w": "1"}, before, "column w"},
		{parts{"table": "1"}, before, "column v"},
		{parts{"table": "1"}, parts{"table": "1"}, ""},
		{nil, nil, "column v"},
	} {
		if got, differs := firstDifference(before, test.after, test.template); got != test.want || differs != (got != "") {
			t.Errorf("%v: got %q, want %q", test.after, got, test.want)
		}
	}
}
