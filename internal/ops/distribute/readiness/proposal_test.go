package readiness

import (
	"slices"
	"testing"
)

func sampleProposal() Proposal {
	return Proposal{Tables: []ProposedTable{
		{Member: Member{Key: "tenant"}, Role: Sharded}, {Member: Member{Key: "id"}, Role: Sharded, Added: true},
		{Role: Reference, Done: true}, {Role: Local},
	}}
}

func TestProposedForeignKeys(t *testing.T) {
	const orders, tenants, countries, local = 0, 1, 2, 3
	p := proposer{Proposal: sampleProposal(), position: map[uint32]int{orders: 0, tenants: 1, countries: 2, local: 3}}
	for name, c := range map[string]struct {
		from, to           uint32
		column, referenced string
		want               Fate
	}{
		"both keys":            {orders, tenants, "tenant", "id", Keep},
		"to a reference table": {orders, countries, "country", "id", Keep},
		"neither key":          {orders, orders, "parent", "id", Widen},
		"one key only":         {orders, tenants, "seller", "id", Drop},
		"to a local table":     {orders, local, "tenant", "id", Drop},
		"from a local table":   {local, tenants, "tenant", "id", Drop},
	} {
		if got := p.fate(edge{FromOID: c.from, ToOID: c.to, Columns: []string{c.column}, ReferencedColumns: []string{c.referenced}}); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestTenantColumns(t *testing.T) {
	p := proposer{edges: []edge{{ToOID: 1, Columns: []string{"shop"}, ReferencedColumns: []string{"code"}}}}
	for key, want := range map[string]bool{"id": false, "code": false, "tenant": true} {
		if got := p.isTenantColumn(1, key); got != want {
			t.Errorf("%s: got %t", key, got)
		}
	}
}

func TestProposedMembers(t *testing.T) {
	if p := sampleProposal(); !slices.Equal(p.Members(), []Member{{Key: "tenant"}, {Key: "id"}}) || !p.Adds() {
		t.Errorf("members %v, adds %t", p.Members(), p.Adds())
	}
}
