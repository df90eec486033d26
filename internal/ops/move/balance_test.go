package move

import (
	"flag"
	"log"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/transfer"
)

// TestMain seeds the property tests, unless -rapid.seed does.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func spread(shards int, over ...topology.NodeID) []transfer.Placement {
	loads := make([]transfer.Placement, shards)
	for i := range loads {
		loads[i] = transfer.Placement{Index: i, Node: over[i%len(over)], Bytes: 1<<20 + int64(i%5)<<13}
	}
	return loads
}

func TestBalanceMakesFewMoves(t *testing.T) {
	for name, tc := range map[string]struct {
		loads   []transfer.Placement
		workers []topology.NodeID
		want    int
	}{
		"even":                   {spread(32, 1, 2, 3), []topology.NodeID{1, 2, 3}, 0},
		"fewer shards than room": {spread(2, 1, 2), []topology.NodeID{1, 2, 3}, 0},
		"a new worker":           {spread(12, 1, 2), []topology.NodeID{1, 2, 3}, 4},
		"a drain":                {spread(12, 1, 2, 3), []topology.NodeID{2, 3}, 4},
		"one giant":              {append(spread(8, 2), transfer.Placement{Index: 9, Node: 1, Bytes: 1 << 30}), []topology.NodeID{1, 2}, 0},
	} {
		if moves := balance(tc.loads, tc.workers); len(moves) != tc.want {
			t.Errorf("%s: %d moves, want %d: %v", name, len(moves), tc.want, moves)
		}
	}
}

func TestBalanceNeverMakesTheHeaviestWorkerHeavier(t *testing.T) {
	workers := []topology.NodeID{1, 2, 3, 4}
	heaviest := func(loads []transfer.Placement) int64 {
		totals := make([]int64, len(workers)+1)
		for _, l := range loads {
			totals[l.Node] += weight(l)
		}
		return slices.Max(totals)
	}
	rapid.Check(t, func(t *rapid.T) {
		loads := make([]transfer.Placement, rapid.IntRange(0, 60).Draw(t, "shards"))
		for i := range loads {
			loads[i] = transfer.Placement{Index: i, Node: rapid.SampledFrom(workers).Draw(t, "node"), Bytes: rapid.Int64Range(0, 1<<30).Draw(t, "bytes")}
		}
		before, moved := heaviest(loads), map[int]bool{}
		for _, m := range balance(loads, workers) {
			if moved[m.Shard] || m.From != loads[m.Shard].Node || m.From == m.To {
				t.Fatalf("a needless move: %+v", m)
			}
			moved[m.Shard], loads[m.Shard].Node = true, m.To
		}
		if after := heaviest(loads); after > before {
			t.Fatalf("the heaviest worker went from %d to %d", before, after)
		}
	})
}
