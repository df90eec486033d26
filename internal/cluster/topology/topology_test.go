package topology

import (
	"fmt"
	"maps"
	"slices"
	"testing"
)

func TestRoundRobin(t *testing.T) {
	group := Group{Placements: RoundRobin(5, []NodeID{3, 7})}
	if want := []NodeID{3, 7, 3, 7, 3}; !slices.Equal(group.Placements, want) {
		t.Errorf("got %v, want %v", group.Placements, want)
	}
	if got, want := group.ShardsPerWorker(), (Counts{3: 3, 7: 2}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLinkOrigin(t *testing.T) {
	for application, want := range map[string]string{
		"shardhelm link 42":             "coordinator 42",
		"shardhelm link 42 on worker-1": "worker-1 42",
		"shardhelm link x":              "",
		"42":                            "",
	} {
		got := ""
		if node, pid, ok := LinkOrigin(application); ok {
			got = fmt.Sprintf("%s %d", node, pid)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", application, got, want)
		}
	}
}
