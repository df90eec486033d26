//go:build full

package moves

import (
	"net/http"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
)

func TestReshardToAnotherKeyAndGroup(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE TABLE a (k int PRIMARY KEY, other int NOT NULL); INSERT INTO a SELECT i, i % 7 FROM generate_series(1, 200) i;
		CREATE TABLE b (k int); GRANT ALL ON a TO app`)
	routed := c.Route(c.Workers[0])
	c.Distribute("a", "k", 2)
	c.Distribute("b", "k", 3)
	form := []string{"table", "a", "key", "other", "colocate_with", "b"}
	plan := reshardPlan(c, form...)
	if len(plan.Problems) == 0 || !strings.Contains(plan.Fixes, "other") {
		t.Fatalf("a primary key without the new key has no problem or no fix: %+v", plan)
	}
	c.Change(plan.Fixes)
	c.Post("/reshards", rig.Form(form...)).Want(http.StatusConflict, "key_change")
	c.Await(c.Start("/reshards", form...), jobs.Succeeded)
	c.OnRightShards("a", "other")
	c.Coordinator.Want("1", "SELECT count(DISTINCT group_id) FROM shardhelm.tables")
	routed.Exec("INSERT INTO a VALUES (201, 3)")
	routed.Want("201", "SELECT count(*) FROM a")

	// Above 256 shards a router has a second level.
	for _, shards := range []string{"260", "300", "5"} {
		rig.WantExit(t, c.CLI("reshard", "a", "--shards", shards), 0)
		routed.Want("30", "SELECT count(*) FROM a WHERE other = 3")
		rig.WantDrift(t, c)
	}
	c.Tidy()
}

func TestASkewedTableIsAdvisedToReshard(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec("CREATE TABLE t (k int, id int NOT NULL); INSERT INTO t SELECT CASE WHEN i % 10 > 0 THEN 77 ELSE i END, i FROM generate_series(1, 5000) i")
	c.AwaitSizes(c.Distribute("t", "k", 4))
	var advice *status.Advice
	rig.Eventually(t, "the advice", func() bool {
		advice = rig.Decode[status.TableDetail](c.Get("/tables/t")).Advice
		return advice != nil
	})
	if !advice.Skewed || len(advice.HeavyKeys) == 0 || advice.HeavyKeys[0].Value != "77" {
		t.Errorf("the heavy key is not named: %+v", advice)
	}
	if same, other := reshardPlan(c, "table", "t", "shards", "8"), reshardPlan(c, "table", "t", "key", "id"); same.Skew.Ratio < 6 || other.Skew.Ratio > 1.3 {
		t.Errorf("the expected skew is %v with more shards, and %v with another key", same.Skew, other.Skew)
	}
}
