package workers

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/ops/links"
)

func TestCheckFields(t *testing.T) {
	for _, c := range []struct{ name, address, codes string }{
		{"w-2.eu_1", "", ""},
		{"w2", "db.example:5432", ""},
		{"w2", "[2001:db8::1]:5432", ""},
		{"w2", "a:5432,b:5433", ""},
		{"w2", "a:5432,b", "bad_link_address"},
		{"w1", "", "name_taken"},
		{"", "", "bad_name"},
		{strings.Repeat("w", 64), "", "bad_name"},
		{"-w", "db.example", "bad_name bad_link_address"},
		{"w2", ":5432", "bad_link_address"},
		{"w2", "db.example:0", "bad_link_address"},
		{"w2", "db.example:65536", "bad_link_address"},
	} {
		var codes []string
		node, _ := cluster.Node{}.At("postgres://db/app", c.address)
		for _, problem := range append(checkFields(Request{Name: c.name}, cluster.Nodes{{Name: "w1"}}), links.CheckOptions(node)...) {
			codes = append(codes, problem.Code)
		}
		if got := strings.Join(codes, " "); got != c.codes {
			t.Errorf("%q at %q: got %q, want %q", c.name, c.address, got, c.codes)
		}
	}
}
