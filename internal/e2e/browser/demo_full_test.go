//go:build full

package browser

import (
	"net/url"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/demo"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/observe/status"
)

func TestBrowserFirstRun(t *testing.T) {
	t.Parallel()
	d := rig.StartDemo(t, t.TempDir(), "3")
	b := rig.NewBrowser(t)
	b.Open(d.Command.Expect(`Sign in: +(\S+)`))
	b.See("Every node answers")
	b.Until(`document.getElementById("overview-nodes").innerText.match(/ MB/g)?.length >= 4`)
	b.Press("Start the load")
	b.Until(`/running\s+[1-9]/.test(document.getElementById("load-status").innerText)`)
	b.Look("overview")
	b.Press("Tables")
	b.See("public.page_views", " MB")
	b.Look("tables")

	// An open transaction keeps the job from starting its copy, until the page is watching.
	blocker := d.DB.Session()
	blocker.Exec("BEGIN; INSERT INTO plans VALUES ('trial', 0)")
	b.Press("Distribute public.page_views")
	b.Fill("key", "tenant_id")
	b.Fill("cutover", "manual")
	b.Press("Check readiness")
	b.Look("readiness")
	b.Eval(tickEveryHazard)
	b.Press("Run")
	b.See("Held up by", "INSERT INTO plans")
	b.Until(`document.querySelectorAll(".map .q").length === 32`)
	blocker.Exec("COMMIT")
	awaitState(b, "waiting")
	b.Until(`document.querySelectorAll(".map .s").length === 32 && document.querySelector(".chart polyline")`)
	b.See("Rows copied", "WAL retained")
	b.Look("job")
	b.Press("Cut over now")
	awaitState(b, "succeeded")
	b.See("32 of 32", "Writes held for")
	b.Look("job finished")

	runChange(b, "ALTER TABLE page_views ADD COLUMN referrer text;\nCREATE INDEX ON page_views (viewed_at);")
	awaitState(b, "succeeded")
	b.Until(`document.querySelectorAll(".map .d").length === 32`)
	b.Look("job change")

	runChange(b, "ALTER TABLE page_views ALTER referrer SET NOT NULL")
	awaitState(b, "failed")
	b.See("contains null values")
	b.Look("job failed")
	d.DB.Want("f", "SELECT attnotnull FROM pg_attribute WHERE attrelid = 'page_views'::regclass AND attname = 'referrer'")

	b.Press("Jobs")
	b.Look("jobs")
	rig.Eventually(t, "the shards' sizes", func() bool { return rig.Decode[status.Table](d.Get("/tables/page_views")).Size != nil })
	b.Open(d.URL + "/tables/page_views")
	b.See("referrer", "Size per shard")
	b.Look("table")
	load := rig.Decode[demo.LoadStatus](d.Post("/demo/load", url.Values{"load": {"off"}}))
	if load.Writes == 0 || load.Failures > 0 {
		t.Errorf("the application's writes: %+v", load)
	}
}
