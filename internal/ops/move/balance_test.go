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
	placements := make([]transfer.Placement, shards)
	for i := range placements {
		placements[i] = transfer.Placement{Index: i, Node: over[i%len(over)], Bytes: 1<<20 + int64(i%5)<<13}
	}
	return placements
}

func TestBalanceMakesFewMoves(t *testing.T) {
	for name, tc := range map[string]struct {
		placements []transfer.Placement
		workers    []topology.NodeID
		want       int
	}{
		"even":                   {spread(32, 1, 2, 3), []topology.NodeID{1, 2, 3}, 0},
		"fewer shards than room": {spread(2, 1, 2), []topology.NodeID{1, 2, 3}, 0},
		"a new worker":           {spread(12, 1, 2), []topology.NodeID{1, 2, 3}, 4},
		"a drain":                {spread(12, 1, 2, 3), []topology.NodeID{2, 3}, 4},
		"one giant":              {append(spread(8, 2), transfer.Placement{Index: 9, Node: 1, Bytes: 1 << 30}), []topology.NodeID{1, 2}, 0},
	} {
		if moves := balance(tc.placements, tc.workers); len(moves) != tc.want {
			t.Errorf("%s: %d moves, want %d: %v", name, len(moves), tc.want, moves)
		}
	}
}

func TestBalanceNeverMakesTheHeaviestWorkerHeavier(t *testing.T) {
	workers := []topology.NodeID{1, 2, 3, 4}
	heaviest := func(placements []transfer.Placement) int64 {
		totals := make([]int64, len(workers)+1)
		for _, placement := range placements {
			totals[placement.Node] += weight(placement)
		}
		return slices.Max(totals)
	}
	rapid.Check(t, func(t *rapid.T) {
		placements := make([]transfer.Placement, rapid.IntRange(0, 60).Draw(t, "shards"))
		for i := range placements {
			placements[i] = transfer.Placement{Index: i, Node: rapid.SampledFrom(workers).Draw(t, "node"), Bytes: rapid.Int64Range(0, 1<<30).Draw(t, "bytes")}
		}
		before, moved := heaviest(placements), map[int]bool{}
		for _, m := range balance(placements, workers) {
			if moved[m.Shard] || m.From != placements[m.Shard].Node || m.From == m.To {
				t.Fatalf("a needless move: %+v", m)
			}
			moved[m.Shard], placements[m.Shard].Node = true, m.To
		}
		if after := heaviest(placements); after > before {
			t.Fatalf("the heaviest worker went from %d to %d", before, after)
		}
	})
}
