//go:build full

package browser

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestBrowserRoutesMovesRebalancesAndUndistributes(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.AdsSchema + ";" + rig.SmallTable)
	c.Await(c.Start("/distributions", "table", "companies", "key", "id", "table", "ads", "key", "company_id", "table", "clicks", "key", "company_id",
		"reference", "kinds", "shards", "2"), jobs.Succeeded)
	c.Distribute("t", "k", 4)
	routed := c.AllowRouting(c.Workers[0])

	b := signedInBrowser(t, c.URL+"/nodes")
	b.Press("Start routing on worker-1…")
	b.Press("Run")
	awaitState(b, "succeeded")
	b.Press("Nodes")
	b.See("Stop routing on worker-1")
	b.Look("nodes")
	routed.Want("1000", "SELECT count(*) FROM t")

	b.Press("Tables")
	b.See("partitioned", "reference")
	b.Press("public.kinds")
	b.See("Copies", "worker-2")
	b.Look("table reference")
	b.Open(c.URL + "/tables/clicks")
	b.Fill("key", "7")
	b.Press("Find its shard")
	b.See("SET search_path", "GRANT USAGE")
	b.Look("table partitioned")
	b.Press("public.clicks_old")
	b.See("a partition of")

	b.Open(c.URL + "/tables/t")
	b.Press("Move a shard")
	b.Fill("shard", "0")
	b.Fill("node", "worker-2")
	b.Look("move form")
	b.Press("Plan")
	b.Look("move")
	b.Press("Run")
	awaitState(b, "succeeded")
	if node := c.TableDetail("t").Shards[0].Node; node != "worker-2" {
		t.Errorf("shard 0 is on %s", node)
	}

	b.Press("Nodes")
	b.Press("Drain it")
	b.Press("Plan")
	b.Look("rebalance")
	b.Lacks("<select")
	b.Press("Run")
	awaitState(b, "succeeded")
	b.Click("#placement-list summary")
	b.Look("job rebalance")
	c.Workers[0].Want("0", "SELECT count(*) FROM pg_tables WHERE schemaname ~ '^shardhelm_shard'")

	trap := c.Trap(fault.BeforeFinish)
	b.Open(c.URL + "/tables/t")
	b.Press("Undistribute")
	b.Press("Plan")
	b.Eval(tickEveryHazard)
	b.Look("undistribute")
	b.Press("Run")
	trap.Wait()
	b.Open(c.URL + "/tables/t")
	b.See("undistributing")
	b.Press("Watch the undistribution")
	trap.Release()
	awaitState(b, "succeeded")
	c.App.Want("r|1000", "SELECT relkind, (SELECT count(*) FROM t) FROM pg_class WHERE oid = 't'::regclass")
}

func TestBrowserReshardsATable(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec("CREATE TABLE t (k int, id int NOT NULL); INSERT INTO t SELECT CASE WHEN i % 10 > 0 THEN 77 ELSE i END, i FROM generate_series(1, 5000) i")
	c.AwaitSizes(c.Distribute("t", "k", 4))
	b := signedInBrowser(t, c.URL+"/tables/t")
	b.See("Consider resharding", "The heaviest values of k")
	b.Look("reshard advice")
	b.Press("Plan a reshard")
	b.Press("Change the key or the group")
	b.Fill("key-0", "id")
	b.Fill("shards", "6")
	b.Fill("cutover", "manual")
	b.Look("reshard form")
	b.Press("Plan")
	b.Back()
	b.Until(`document.getElementById("key-0").value === "id"`)
	b.Press("Plan")
	b.Reload()
	b.See("Expected rows per shard", "will ask every shard")
	b.Look("reshard plan")
	b.Eval(tickEveryHazard)
	b.DoubleClick("Run")
	awaitState(b, "waiting")
	b.Fill("rate_limit", "500")
	b.Press("Change the limits")
	b.Until(`document.getElementById("rate_limit").defaultValue === "500"`)
	b.See("From the old shards to the new", "Behind by")
	b.Look("reshard job")
	b.Press("Cut over now")
	awaitState(b, "succeeded")
	c.OnRightShards("t", "id")
	c.Coordinator.Want("1", "SELECT count(*) FROM shardhelm.jobs WHERE kind = 'reshard'")
}
