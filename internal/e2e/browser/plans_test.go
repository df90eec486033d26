package browser

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestBrowserGoesFromAReportThroughItsFixesAndBack(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE TABLE tenants (id int PRIMARY KEY); CREATE TABLE notes (id int PRIMARY KEY, tenant_id int NOT NULL REFERENCES tenants);
		CREATE TABLE tags (tenant_id int REFERENCES tenants, name text); INSERT INTO tenants VALUES (1); INSERT INTO notes VALUES (1, 1)`)
	b := signedInBrowser(t, c.URL+"/distributions/new?table=notes")
	b.Fill("key", "tenant_id")
	b.Fill("shards", "3")
	b.Fill("cutover", "manual")
	b.Look("distribute")
	b.Press("Check readiness")
	b.Look("readiness problems")
	b.Press("Take these tables along")
	b.Press("Open as a schema change")
	b.Eval(tickEveryHazard)
	b.Press("Run")
	awaitState(b, "succeeded")
	b.Press("back to that plan")
	b.See("Ready, once you accept", "public.tags by tenant_id")
	b.Press("Edit")
	wantValue(t, b, "shards", "3")
	wantValue(t, b, "cutover", "manual")
	b.Back()
	b.Eval(tickEveryHazard)
	b.Press("Run")
	awaitState(b, "waiting")
	b.Press("Cut over now")
	awaitState(b, "succeeded")

	b.Open(c.URL + "/tables/notes")
	b.Press("Undistribute")
	b.Look("undistribute form")
	b.Press("Plan")
	b.Look("undistribute family")
	b.Press("Take these tables along")
	b.Lacks(`type="text"`)
	b.Eval(tickEveryHazard)
	b.Press("Run")
	awaitState(b, "succeeded")
	c.Coordinator.Want("0", "SELECT count(*) FROM shardhelm.tables")
}

func TestBrowserApprovesARepairThatThenGoesStale(t *testing.T) {
	l := lab.New(t, rig.Options{})
	l.Admin().NewAccount("bob", auth.Operator)
	l.AddFlags("--require-approval")
	drift := func(shard int, column string) {
		node, name := l.ShardOf("t", shard)
		node.Exec("ALTER TABLE " + name + " ADD " + column + " int DEFAULT 1")
	}
	drift(0, "shown")
	b := signedInBrowser(t, l.URL+"/drift")
	b.Look("drift")
	b.Press("Plan the repair of public.t")
	b.See("Waits for approval")
	b.Lacks(">Approve<")
	b.Lacks(">Run<")

	b.Press("Sign out")
	b.Fill("name", "bob")
	b.Fill("password", rig.Password)
	b.Press("Sign in")
	b.See("Plans that wait")
	b.Look("overview plans")
	b.Press("Repair public.t")
	b.Look("plan to approve")
	b.Press("Approve")
	b.See("Approved by bob")

	b.Eval(tickEveryHazard)
	drift(1, "precious")
	b.Press("Run")
	wantRefusalInSight(b)
	b.See("no longer what would happen", "precious")
	b.Look("plan stale")
	if columns := l.OnWorkers("SELECT count(*) FROM pg_attribute WHERE attname IN ('shown', 'precious')"); columns != 2 {
		t.Errorf("%d of the two columns are left", columns)
	}
	b.Press("Plan again")
	b.See("Waits for approval", "precious")
	b.Press("Plans")
	b.Look("plans")
}
