package change

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

func TestAnOutlineWritesTheJSONOfItsPlan(t *testing.T) {
	parsed, err := script.Parse([]byte("SELECT '<a>';\nSELECT 2; COMMIT; VACUUM"))
	if err != nil {
		t.Fatal(err)
	}
	o := Outline{Verdict: verdict.New(), files: files{{script: parsed}}, steps: []step{{Kind: Atomic, To: 3}, {Kind: Concurrent, From: 3, To: 4}}}
	o.Problems = append(o.Problems, verdict.Problemf("code", `"steps":[`))
	known := sharedPlans{}
	for range parsed.Len() {
		o.statements = append(o.statements, known.outline(effect{place: OnCoordinator}))
	}
	var got, want bytes.Buffer
	if err := o.WriteJSON(&got); err != nil {
		t.Fatal(err)
	}
	if err := json.NewEncoder(&want).Encode(o.First(parsed.Len()).Plan); err != nil || got.String() != want.String() {
		t.Errorf("got  %s\nwant %s\n%v", &got, &want, err)
	}
	if first := o.First(2); len(first.Steps) != 1 || first.AllSteps != 2 || first.Omitted != 2 || len(known) != 1 {
		t.Errorf("got %+v, from %d shared plans", first, len(known))
	}
}

func TestACondensedTaskHasTheSameSQL(t *testing.T) {
	table := topology.Table{ID: 1, GroupID: 1, SchemaID: 1, Name: sqltext.Name{Name: "t"}}
	for _, value := range []string{"'a'", "'shardhelm_shard_1_0_1'"} {
		original := task{target: &target{table, make([]topology.NodeID, 12)}, sql: func(index int) []string {
			return []string{"UPDATE " + ddl.Shard(table, index).String() + " SET v = " + value}
		}}
		if got := condensed(original, original.sql(0))(11); !slices.Equal(got, original.sql(11)) {
			t.Errorf("got %s", got)
		}
	}
}

func TestForeignKeyActionsAreFollowedRoundACycle(t *testing.T) {
	keys := []queries.ListKeyActionsRow{
		{Name: "down", Template: 2, Referenced: 1, OnDelete: "c", OnUpdate: "a", Columns: []string{"one"}, ReferencedColumns: []string{"id"}},
		{Name: "back", Template: 1, Referenced: 2, OnDelete: "n", OnUpdate: "c", Columns: []string{"k", "two"}, ClearedColumns: []string{"two"}, ReferencedColumns: []string{"id"}},
	}
	for first, want := range map[rowChange]string{
		{template: 1}:               "[{2  down} {1 two back}]",
		{template: 1, column: "id"}: "[]",
		{template: 2, column: "id"}: "[{1 k back} {1 two back}]",
		{template: 2, column: "v"}:  "[]",
	} {
		if got := fmt.Sprint(cascadedChanges(keys, []rowChange{first}, func(template uint32) []uint32 { return []uint32{template} })); got != want {
			t.Errorf("%v: got %s, want %s", first, got, want)
		}
	}
}

func TestACheckpointThatListsNoForeignIndexesLoads(t *testing.T) {
	const stored = `{"steps":[{"kind":"concurrent","from":0,"to":1,"locks":{"1":1},"heavy":[1]}],"strays":[{"table_id":1,"index":"i"}],"stray_step":"1"}`
	var saved checkpoint
	if err := json.Unmarshal([]byte(stored), &saved); err != nil {
		t.Fatal(err)
	}
	if again, err := json.Marshal(saved); err != nil || string(again) != stored {
		t.Errorf("got %s, %v", again, err)
	}
	if s := saved.Leftovers[0]; !s.matches(queries.ListPlacedIndexesRow{Name: "i"}) || s.matches(queries.ListPlacedIndexesRow{Name: "other"}) {
		t.Error("the leftover is not the index of its name alone")
	}
}
