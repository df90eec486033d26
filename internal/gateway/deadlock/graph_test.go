package deadlock

import (
	"fmt"
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

type (
	row  = queries.ListLockWaitsRow
	rows = []row
)

// pooled is the session on a worker of the client with some process ID. Its own is 100 higher, and so are its blockers'.
func pooled(client int32, since int64, blockers ...int32) row {
	r := row{PID: 100 + client, Role: topology.LinkRolePrefix + "x", WaitStart: since}
	r.Application = fmt.Sprint(topology.LinkSessionPrefix, client, topology.PooledSuffix)
	for _, blocker := range blockers {
		r.Blockers = append(r.Blockers, 100+blocker)
	}
	return r
}

func TestVictims(t *testing.T) {
	impostor := pooled(1, 0)
	impostor.Role = "app"
	for name, c := range map[string]struct {
		coordinator, first, second rows
		pools                      []PoolWait
		want                       []int32
	}{
		"a chain":     {first: rows{pooled(1, 0), pooled(2, 5, 1)}, second: rows{pooled(2, 0), pooled(3, 6, 2)}},
		"two workers": {first: rows{pooled(1, 0), pooled(2, 5, 1)}, second: rows{pooled(2, 0), pooled(1, 6, 2)}, want: []int32{1}},
		"a bystander is spared": {
			first: rows{pooled(1, 0), pooled(2, 7, 1), pooled(3, 9, 1)}, second: rows{pooled(2, 0), pooled(1, 6, 2)}, want: []int32{2},
		},
		"two circles": {
			first:  rows{pooled(1, 0), pooled(2, 5, 1), pooled(3, 0), pooled(4, 8, 3)},
			second: rows{pooled(2, 0), pooled(1, 6, 2), pooled(4, 0), pooled(3, 7, 4)}, want: []int32{1, 4},
		},
		"one server sees it":        {first: rows{pooled(1, 6, 2), pooled(2, 5, 1)}},
		"a name alone is no link":   {first: rows{impostor, pooled(2, 5, 1)}, second: rows{pooled(2, 0), pooled(1, 6, 2)}},
		"through the coordinator":   {coordinator: rows{{PID: 1, WaitStart: 9, Blockers: []int32{2}}}, first: rows{pooled(1, 0), pooled(2, 5, 1)}, want: []int32{1}},
		"a job gives way by itself": {coordinator: rows{{PID: 1, Blockers: []int32{2}, Application: "job:1"}}, first: rows{pooled(1, 0), pooled(2, 5, 1)}},
		"a pool that will be free":  {first: rows{pooled(1, 0), pooled(2, 5, 1)}, pools: []PoolWait{{Waiters: []int32{1}, Holders: []int32{2, 3}}}},
		"a pool that never will": {
			first: rows{pooled(1, 0), pooled(2, 5, 1), pooled(3, 6, 1)}, pools: []PoolWait{{Waiters: []int32{1, 4}, Holders: []int32{2, 3}}}, want: []int32{1},
		},
		"two pools": {pools: []PoolWait{{Waiters: []int32{1}, Holders: []int32{2}}, {Waiters: []int32{2}, Holders: []int32{1}}}, want: []int32{2}},
	} {
		sample := Sample{Nodes: map[string]rows{topology.CoordinatorName: c.coordinator, "first": c.first, "second": c.second}, PoolWaits: c.pools, JobPrefix: "job:"}
		var got []int32
		for _, victim := range sample.Victims() {
			got = append(got, victim.PID)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the victims are %v, want %v", name, got, c.want)
		}
	}
}
