package budget

import (
	"context"
	"errors"
	"maps"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

type demands = map[topology.NodeID]Demand

func TestReserve(t *testing.T) {
	for _, tt := range []struct {
		name    string
		used    topology.Counts
		demands demands
		// want is nil if the job has to wait.
		want topology.Counts
	}{
		{"the maximum", nil, demands{1: {1, 4, 100}}, topology.Counts{1: 4}},
		{"up to the limit", nil, demands{1: {1, 20, 100}}, topology.Counts{1: 8}},
		{"up to the ceiling", nil, demands{1: {1, 20, 3}}, topology.Counts{1: 3}},
		{"what others have left", topology.Counts{1: 6}, demands{1: {1, 4, 100}, 2: {1, 4, 100}}, topology.Counts{1: 2, 2: 4}},
		{"a minimum over the limit, with no job to wait for", nil, demands{1: {10, 12, 100}}, topology.Counts{1: 10}},
		{"no minimum on a full node", topology.Counts{1: 8}, demands{1: {0, 4, 5}}, topology.Counts{1: 0}},
		{"one full node blocks all", topology.Counts{1: 7}, demands{1: {2, 4, 100}, 2: {1, 4, 100}}, nil},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b := New(8)
			maps.Copy(b.used, tt.used)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			granted, release, err := b.Reserve(ctx, tt.demands, cancel)
			if !maps.Equal(granted, tt.want) || errors.Is(err, context.Canceled) != (tt.want == nil) {
				t.Fatalf("got %v and %v, want %v", granted, err, tt.want)
			}
			if release != nil {
				release()
				release() // a second call gives nothing back
			}
			for node := range tt.demands {
				if b.used[node] != tt.used[node] {
					t.Errorf("node %d is left with %d in use, want %d", node, b.used[node], tt.used[node])
				}
			}
		})
	}
}

func TestReleaseWakesAWaitingJob(t *testing.T) {
	b, all := New(2), demands{1: {2, 2, 2}}
	_, release, err := b.Reserve(t.Context(), all, func() { t.Error("the first job had to wait") })
	if err != nil {
		t.Fatal(err)
	}
	if granted, _, err := b.Reserve(t.Context(), all, release); err != nil || granted[1] != 2 {
		t.Errorf("got %v and %v, want 2 on node 1", granted, err)
	}
}
