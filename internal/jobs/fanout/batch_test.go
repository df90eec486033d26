package fanout

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/budget"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

func TestBatches(t *testing.T) {
	for _, tt := range []struct {
		name            string
		lanes, maxUnits int
		// bytes has one entry for each unit. The units are named a, b, c and so on.
		bytes []int64
		want  []string
	}{
		{"one lane keeps the order", 1, 8, []int64{1, 3, 2}, []string{"abc"}},
		{"full by units", 1, 2, make([]int64, 5), []string{"ab", "cd", "e"}},
		{"full by bytes", 1, 8, []int64{batchBytes, batchBytes - 1, 1, 0}, []string{"a", "bc", "d"}},
		{"several lanes take the largest first", 2, 8, []int64{1, 3, 2}, []string{"b", "c", "a"}},
		{"about four batches for each lane", 2, 8, make([]int64, 16), []string{"ab", "cd", "ef", "gh", "ij", "kl", "mn", "op"}},
	} {
		units := []Unit{UnitOn(2, "on another node")}
		for i, bytes := range tt.bytes {
			unit := UnitOn(1, string(rune('a'+i)))
			unit.Bytes = bytes
			units = append(units, unit)
		}
		q := queuesByNode(units, topology.Counts{1: tt.lanes}, tt.maxUnits)[1]
		var got []string
		for batch := q.next(); len(batch) > 0; batch = q.next() {
			var names strings.Builder
			for _, s := range batch {
				names.WriteString(s.SQL)
			}
			got = append(got, names.String())
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestStepDemands(t *testing.T) {
	for _, tt := range []struct {
		step Step
		want map[topology.NodeID]budget.Demand
	}{
		{Step{}, nil},
		{Step{Lanes: topology.Counts{1: 4, 2: 2}, Prepared: topology.Counts{1: 3}}, map[topology.NodeID]budget.Demand{
			topology.CoordinatorID: {Min: 1, Max: 1, Ceiling: 16}, 1: {Min: 1, Max: 4, Ceiling: 3}, 2: {Min: 1, Max: 2, Ceiling: 16},
		}},
	} {
		if got := tt.step.demands(16); !maps.Equal(got, tt.want) {
			t.Errorf("lanes %v: got %v, want %v", tt.step.Lanes, got, tt.want)
		}
	}
}
