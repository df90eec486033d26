package ddl

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
)

func TestAMemberFindsItsPartsByName(t *testing.T) {
	m := Member{Table: topology.Table{ID: 1, GroupID: 1}, Def: catalog.Table{
		Columns:     []catalog.Column{{Name: "id", Identity: "d", NotNullName: "nn"}},
		Constraints: []catalog.Constraint{{Name: "valid", Kind: catalog.Check, Valid: true}, {Name: "pending", Kind: catalog.Check}, {Name: "fk", Kind: catalog.ForeignKey}},
		NotNulls:    []catalog.Constraint{{Name: "pending_nn", Kind: catalog.NotNull}},
		Sequences:   []catalog.Sequence{{Name: "seq", ColumnName: "id"}},
	}}
	for name, want := range map[string][4]bool{
		"valid":      {true, false, true, false},
		"pending":    {true, false, true, true},
		"fk":         {true, false, false, false},
		"nn":         {true, true, false, false},
		"pending_nn": {true, false, false, false},
		"other":      {},
	} {
		if got := [4]bool{m.HasConstraint(name), m.HasValidNotNull(name), m.HasMirror(name), Family{m}.HasUnvalidatedCheck(name)}; got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
	if s, found := m.SequenceOf("id"); !found || s.Name != "seq" {
		t.Errorf("got sequence %+v", s)
	}
	partition := m
	partition.ParentID = 1
	if (Family{m}).InheritsIdentity() || !(Family{m, partition}).InheritsIdentity() {
		t.Error("only a partition inherits an identity")
	}
}
