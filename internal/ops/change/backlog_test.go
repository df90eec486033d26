package change

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
)

func taskOf(table topology.Table, name, timeZone string) task {
	return task{
		target:   &target{table, orderPlacements},
		sql:      func(index int) []string { return []string{fmt.Sprint(name, index)} },
		settings: &environment{names: []string{"TimeZone"}, values: []string{timeZone}},
	}
}

// describeUnits writes each unit as its node, its bytes and its statements.
func describeUnits(units iter.Seq[fanout.Unit]) string {
	shorten := strings.NewReplacer("SELECT pg_catalog.set_config('TimeZone', '", "", "', true)", "")
	var all []string
	for unit := range units {
		text := fmt.Sprintf("w%d/%d", unit.Node, unit.Bytes)
		for _, statement := range unit.Statements {
			text += " " + shorten.Replace(statement.SQL)
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}

func TestTasksBecomeUnits(t *testing.T) {
	other := topology.Table{ID: 2, GroupID: 2}
	for _, test := range []struct {
		name             string
		second           task
		inOrder, byShard string
	}{
		{"equal settings are sent once", taskOf(orders, "b", "UTC"),
			"w1/10 UTC a0, w1/0 a1, w2/30 UTC a2, w1/10 b0, w1/0 b1, w2/30 b2",
			"w1/10 UTC a0 b0, w1/0 UTC a1 b1, w2/30 UTC a2 b2"},
		{"other settings", taskOf(orders, "b", "CET"),
			"w1/10 UTC a0, w1/0 a1, w2/30 UTC a2, w1/10 CET b0, w1/0 b1, w2/30 CET b2",
			"w1/10 UTC a0 CET b0, w1/0 UTC a1 CET b1, w2/30 UTC a2 CET b2"},
		{"another group", taskOf(other, "b", "UTC"),
			"w1/10 UTC a0, w1/0 a1, w2/30 UTC a2, w1/0 b0, w1/0 b1, w2/0 b2",
			"w1/10 UTC a0, w1/0 UTC a1, w2/30 UTC a2, w1/0 UTC b0, w1/0 UTC b1, w2/0 UTC b2"},
	} {
		var work backlog
		work.add(effect{tasks: []task{taskOf(orders, "a", "UTC")}})
		work.add(effect{ordered: true})
		work.add(effect{tasks: []task{test.second}})
		if work.ordered || work.size != 2*(2+statementOverhead) {
			t.Errorf("%s: got %+v", test.name, work)
		}
		measured := sizes{orders.ID: {0: 10, 2: 30}}
		if got := describeUnits(unitsInOrder(work.tasks, nil, measured)); got != test.inOrder {
			t.Errorf("%s, in order: got %s", test.name, got)
		}
		if got := describeUnits(unitsByShard(work.tasks, nil, measured)); got != test.byShard {
			t.Errorf("%s, by shard: got %s", test.name, got)
		}
	}
}

func TestBatchesAreBoundedBySize(t *testing.T) {
	small, half := fanout.UnitOn(1, "x"), fanout.UnitOn(1, strings.Repeat("x", batchBytes/2))
	for _, test := range []struct {
		units []fanout.Unit
		want  []int
	}{
		{nil, nil},
		{[]fanout.Unit{small, half, small}, []int{3}},
		{[]fanout.Unit{half, half}, []int{2}},
		{[]fanout.Unit{half, small, half, small}, []int{3, 1}},
	} {
		var got []int
		for batch := range batches(slices.Values(test.units)) {
			got = append(got, len(batch))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("got %v, want %v", got, test.want)
		}
	}
}

func TestTablesAreEmptyOnlyIfEveryShardWasMeasured(t *testing.T) {
	for _, test := range []struct {
		shards map[int]int64
		want   bool
	}{
		{map[int]int64{0: 0, 1: 0, 2: 0}, true},
		{map[int]int64{0: 0, 1: 8192, 2: 0}, false},
		{map[int]int64{0: 0, 1: 0}, false},
	} {
		if got := (sizes{orders.ID: test.shards}).empty(topology.Tables{orders, {ID: 2, Partitioned: true}}); got != test.want {
			t.Errorf("%v: got %t", test.shards, got)
		}
	}
}
