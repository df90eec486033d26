package change

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func TestAnExclusiveClaimOutranksASharedOne(t *testing.T) {
	const objects = jobs.SharedObjectsClaim
	for _, test := range []struct {
		effects           []effect
		exclusive, shared []string
	}{
		{nil, nil, []string{objects}},
		{[]effect{{shared: []string{"z"}}, {exclusive: []string{"z", "y"}}}, []string{"y", "z"}, []string{objects}},
		{[]effect{{exclusive: []string{"z"}}, {shared: []string{"z", "y"}}}, []string{"z"}, []string{objects, "y"}},
		{[]effect{{exclusive: []string{objects}}}, []string{objects}, nil},
	} {
		d := newDraft(nil, nil)
		for _, e := range test.effects {
			d.claim(e)
		}
		if exclusive, shared := d.claims(); !slices.Equal(exclusive, test.exclusive) || !slices.Equal(shared, test.shared) {
			t.Errorf("got %q and %q, want %q and %q", exclusive, shared, test.exclusive, test.shared)
		}
	}
}

func TestAStatementClaimsATablesAncestorsAndPartitions(t *testing.T) {
	name := func(table string) sqltext.Name { return sqltext.Name{Schema: "public", Name: table} }
	claims := func(tables []string) (all []string) {
		for _, table := range tables {
			all = append(all, jobs.TableClaim(name(table)))
		}
		return all
	}
	s := &session{tables: topology.Tables{{ID: 1, Name: name("root")}, {ID: 2, ParentID: 1, Name: name("a")}, {ID: 3, ParentID: 1, Name: name("b")}}}
	for _, test := range []struct {
		r                 relation
		changed           bool
		exclusive, shared []string
	}{
		{relation{table: s.tables[0]}, true, []string{"root", "a", "b"}, nil},
		{relation{table: s.tables[1]}, false, nil, []string{"root", "a"}},
		{relation{name: name("local")}, true, []string{"local"}, nil},
		{relation{name: name("local")}, false, nil, nil},
		{relation{name: name("local_idx"), index: true, indexed: name("local")}, true, []string{"local"}, nil},
	} {
		op := s.operation(script.Statement{})
		op.claim(test.r, test.changed)
		if !slices.Equal(slices.Compact(op.out.exclusive), claims(test.exclusive)) || !slices.Equal(slices.Compact(op.out.shared), claims(test.shared)) {
			t.Errorf("%+v: got %q and %q", test.r, op.out.exclusive, op.out.shared)
		}
	}
}

func TestHazardsAreDistinctAndBoundedForEachCode(t *testing.T) {
	d := newDraft(nil, nil)
	for i := range 2 * maxFindings {
		d.addHazards([]verdict.Hazard{{Code: HazardRewrite, Message: fmt.Sprint(i)}, {Code: HazardNotAtomic}})
	}
	if len(d.Hazards) != maxFindings+1 {
		t.Errorf("got %d hazards", len(d.Hazards))
	}
	d.noteUnlistedHazards()
	if rest := d.Hazards[maxFindings+1:]; len(rest) != 1 || rest[0].Code != HazardRewrite || !strings.Contains(rest[0].Message, fmt.Sprint(": ", maxFindings, ".")) {
		t.Errorf("the list ends with %v", rest)
	}
}
