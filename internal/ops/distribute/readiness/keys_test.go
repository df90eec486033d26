package readiness

import (
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
)

func TestWeighingDefinitions(t *testing.T) {
	def := table(1, "t")
	m := byTenant(def)
	s := &survey{known: topology.Tables{{Key: "tenant", KeyType: shardkey.Integer}}}
	var candidates []Candidate
	for _, column := range def.Columns {
		c := Candidate{Column: column.Name, keyType: shardkey.Integer}
		weighDefinition(&c, m, column)
		s.weighRelations(&c, m, 2)
		candidates = append(candidates, c)
	}
	// tenant must be widened, but other tables have it. id is unique and leads an index. parent may be NULL.
	for i, want := range []Candidate{{Column: "tenant", Score: -10 + 40 + 20}, {Column: "id", Score: 15 + 10}, {Column: "parent", Score: -10 - 5 + 20}} {
		if got := topCandidates(candidates, 3)[i]; got.Column != want.Column || got.Score != want.Score {
			t.Errorf("place %d: got %+v, want %+v", i, got, want)
		}
	}
}

func TestWeighingValues(t *testing.T) {
	for name, c := range map[string]struct {
		// The sample has rows spread evenly over values, and then alike rows with one more value and nulls rows with none.
		rows, values, alike, nulls int
		score                      int
		reasons                    string
	}{
		"too few rows":   {199, 1, 0, 0, 0, ""},
		"even":           {1000, 500, 0, 0, 20, "has 500 values in a sample of 1000 rows"},
		"few values":     {1000, 3, 0, 0, -60, "has only 3 values for 32 shards"},
		"a common value": {700, 700, 300, 0, -25, "one value holds 30% of the rows"},
		"many NULLs":     {500, 500, 0, 500, -10, "has 500 values in a sample of 1000 rows; 50% of the rows are NULL, and all of those go to one shard"},
	} {
		rows := slices.Concat(slices.Repeat([][]*int64{{new(int64(-1))}}, c.alike), slices.Repeat([][]*int64{{nil}}, c.nulls))
		for i := range c.rows {
			rows = append(rows, []*int64{new(int64(i % c.values))})
		}
		var got Candidate
		weighValues(&got, sample{rows: rows}, 0, 32)
		if reasons := strings.Join(slices.Concat(got.For, got.Against), "; "); got.Score != c.score || reasons != c.reasons {
			t.Errorf("%s: got %d, %q", name, got.Score, reasons)
		}
	}
}
