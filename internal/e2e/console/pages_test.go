package console

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/hub"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/views"
)

func TestTablePageSaysWhereEachShardIs(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.SmallTable)
	c.Get("/tables/t").Want(http.StatusOK, `"name":"public.t"`, `"state":"local"`, `"shards":[]`)
	c.Distribute("t", "k", 4)

	table, rows := c.TableDetail("public.t"), 0
	for _, shard := range table.Shards {
		worker := slices.IndexFunc(c.Workers, func(n *rig.Node) bool { return n.Name == shard.Node })
		rows += c.Workers[worker].Int("SELECT count(*) FROM " + shard.Schema + ".t")
	}
	if table.Key != "k" || table.Group == 0 || len(table.Shards) != 4 || rows != 1000 {
		t.Errorf("the shards of %+v hold %d rows", table, rows)
	}
	rig.Eventually(t, "the shards' sizes", func() bool {
		size := c.TableDetail("t").Size
		return size != nil && size.Rows == 1000 && size.Bytes > 0
	})
	c.Get("/tables").Want(http.StatusOK, `"total":1`)
	c.Get("/metrics").Want(http.StatusOK, `shardhelm_node_placements{node="worker-1"} 2`, `shardhelm_node_up{node="worker-2"} 1`)
	c.Post("/nodes/worker-1/remove", nil).Refused("holds_shards")
}

// everyPage lists what must answer whatever is locked or silent, in a cluster with a distributed table t.
func everyPage(job int64) []string {
	return []string{
		"/", "/nodes", "/tables", "/tables/t", "/tables/t?key=1", "/jobs", views.JobPath(job), "/plans", "/history", "/locks", "/recovery",
		"/changes/new", "/distributions/new", "/distributions/new?table=local", "/moves/new", "/rebalances/new", "/undistributions/new", "/metrics", "/readyz",
	}
}

func TestPagesLoadWhileTablesAreLockedAndAWorkerIsDown(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.SmallTable + "; CREATE TABLE local (k int DEFAULT 1)")
	job := c.Distribute("t", "k", 4)
	c.Workers[0].Session().Exec("BEGIN; LOCK " + c.TableDetail("t").Shards[0].Schema + ".t")
	c.Owner.Session().Exec("BEGIN; LOCK t, local")
	c.Workers[1].Server.Crash()
	// A console that starts now has no earlier sample to fall back on.
	c.StopConsole()
	c.StartConsole()

	rig.Eventually(t, "samples of all that answers", func() bool {
		return c.TableDetail("local").Size != nil && c.TableDetail("t").Shards[0].Size != nil &&
			strings.Contains(c.Get("/").Body, "Cannot reach worker-2: connection refused at "+c.Workers[1].Server.Address()+".")
	})
	for _, path := range append(everyPage(job.ID), "/tables/local", "/drift") {
		c.Get(path).Want(http.StatusOK)
		c.Pages().Get(path).Want(http.StatusOK)
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	const markup = `<img src=x>`
	for _, name := range []sqltext.Name{{Schema: "public", Name: "100%"}, {Schema: "public", Name: markup + `/%41"?#.`}} {
		c.Owner.Exec(fmt.Sprintf("CREATE TABLE %s (%s int)", name, sqltext.Ident(markup)))
		job := c.Distribute(name.String(), sqltext.Ident(markup), 2)

		var snapshot hub.View
		if conn, _ := rig.DialLive(t, c.Client, ""); conn.ReadJSON(&snapshot) != nil {
			t.Fatal("the websocket sent no snapshot")
		}
		pages := []string{snapshot.HTML["jobs"]}
		for _, path := range []string{"/", "/tables", "/history", "/recovery", views.TablePath(name), views.JobPath(job.ID)} {
			pages = append(pages, c.Pages().Get(path).Want(http.StatusOK).Body)
		}
		for _, page := range pages {
			if strings.Contains(page, markup) || !strings.Contains(page, html.EscapeString(name.String())) {
				t.Errorf("%s is not shown as text:\n%s", name, page)
			}
		}
	}
}

func TestTablesAreSearchedAndPaged(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, Unenrolled: true})
	c.Owner.Exec(`DO $$ BEGIN FOR n IN 100..220 LOOP EXECUTE format('CREATE TABLE t%s ()', n); END LOOP; END $$`)
	for query, want := range map[string]int{"": 100, "page=2": 21, "page=3": 0, "search=T21": 10, "search=%25": 0} {
		if got := len(rig.Decode[status.TableList](c.Get("/tables?" + query)).Tables); got != want {
			t.Errorf("/tables?%s lists %d tables, want %d", query, got, want)
		}
	}
	c.Pages().Get("/tables").Want(http.StatusOK, "page=2", "121 tables")
}

func TestDistributeCommand(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.SmallTable + "; CREATE TABLE u (k bigint, id int PRIMARY KEY)")

	rig.WantExit(t, c.CLI("distribute", "u", "--key", "k", "--dry-run"), 1, "Problem", "Fix:")
	rig.WantExit(t, c.CLI("distribute", "t", "--key", "k", "--dry-run"), 0, "Hazard", "Nothing was changed")
	rig.WantExit(t, c.CLI("distribute", "t", "--key", "k"), 1, "add --accept")
	rig.WantExit(t, c.CLI("distribute", "t", "--key", "k", "--shards", "many"), 1, "whole number")
	c.Coordinator.Want("0", "SELECT count(*) FROM shardhelm.tables")

	rig.WantExit(t, c.CLI("distribute", "t", "--key", "k", "--shards", "4", "--accept", "all", "--cutover", "manual"), 0, "waits for the operator")
	const id = 3 // after the two that added the workers
	rig.WantExit(t, c.CLI("jobs"), 0, "3   waiting")
	c.Ask(id, jobs.CutOver)
	rig.WantExit(t, c.CLI("jobs", fmt.Sprint(id)), 0, "succeeded  4 of 4 placements done")

	rig.WantExit(t, c.CLI("jobs", "9"), 1, "not found")
	rig.WantExit(t, rig.Launch(t.Context(), t, nil, "jobs", "--url", c.URL), 1, "SHARDHELM_TOKEN")
	rig.WantExit(t, c.CLI("jobs", "--url", c.Coordinator.URL), 1, "must look like")
}

func TestJanitorLiftsGuardsOnceNoSnapshotNeedsThem(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	worker := c.Workers[0].As(rig.ConsoleRole)
	const guarded = "SELECT relname FROM pg_class WHERE relrowsecurity ORDER BY 1"
	worker.Exec("CREATE TABLE early (); CREATE TABLE busy (); CREATE TABLE late ()")

	// The first marker is needed by one snapshot, and the second by both.
	oldest, older, reader := worker.Session(), worker.Session(), worker.Session()
	oldest.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	worker.Exec("SELECT shardhelm.guard_now('early'), shardhelm.guard_now('busy')")
	older.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	worker.Exec("SELECT shardhelm.guard_now('late')")
	reader.Exec("BEGIN; LOCK busy IN ACCESS SHARE MODE")

	oldest.Exec("COMMIT")
	worker.Until("SELECT NOT relrowsecurity FROM pg_class WHERE relname = 'early'")
	worker.Want("busy\nlate", guarded)
	worker.Want("2", "SELECT count(*) FROM shardhelm.markers")

	older.Exec("COMMIT")
	reader.Exec("COMMIT")
	worker.Until("SELECT count(*) = 0 FROM shardhelm.markers")
	worker.Want("", guarded)
}

func TestJanitorAnalyzesRoutersAndGivesWay(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, Flags: []string{"--analyze-every", "1s"}})
	c.Owner.Exec(rig.SmallTable)
	c.Succeed("/distributions", url.Values{"table": {"t"}, "key": {"k"}, "shards": {"2"}, "accept": {"all"}})
	const plannerRows = "SELECT reltuples = $1 FROM pg_class WHERE oid = 't'::regclass"
	c.Owner.Until(plannerRows, 1000)

	// With a shard locked, the next ANALYZE holds the router for as long as it is let.
	c.StopConsole()
	c.App.Exec("INSERT INTO t SELECT n, 'v' FROM generate_series(1001, 3000) AS n")
	c.Workers[0].Exec("ANALYZE")
	shard := c.Workers[0].Session()
	shard.Exec("BEGIN; LOCK " + c.Workers[0].Text("SELECT min(oid::regclass::text) FROM pg_class WHERE relname = 't'"))
	c.StartConsole()
	c.Coordinator.Until("SELECT count(*) = 1 FROM pg_stat_activity WHERE application_name = 'shardhelm analyze' AND wait_event_type = 'Extension'")
	c.Owner.Exec("BEGIN; LOCK t; COMMIT")

	shard.Exec("COMMIT")
	c.Owner.Until(plannerRows, 3000)
}

func TestTheOverviewRemembersAFailureBehindNewerJobs(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	failed := c.Await(c.Start("/changes", "sql", "SELECT 1 / (random() * 0)::int"), jobs.Failed)
	for range 10 {
		c.Change("SELECT 1")
	}
	c.Get("/").Want(http.StatusOK, fmt.Sprintf("Job %d (%s) failed", failed.ID, failed.Title))
}

func TestAJobsPageShowsIndexBuildsAndPagesItsPlacements(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	c.Owner.Exec(rig.SmallTable + `; CREATE FUNCTION gated(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS
		'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END'`)
	c.Distribute("t", "k", 30)
	gate := c.Workers[0].Session()
	gate.Exec("SELECT pg_advisory_lock(1)")
	id := c.Start("/changes", "sql", "CREATE INDEX ON t (gated(k))", "lock_timeout", "10s")
	rig.Eventually(t, "a build on the job's page", func() bool {
		return strings.Contains(c.Pages().Get(views.JobPath(id)).Body, "building index: scanning table")
	})
	gate.Exec("SELECT pg_advisory_unlock(1)")
	c.Await(id, jobs.Succeeded)

	for page, want := range map[int]int{1: 25, 2: 5, 3: 0} {
		body := c.Pages().Get(fmt.Sprintf("%s?page=%d", views.JobPath(id), page)).Want(http.StatusOK).Body
		if got := strings.Count(body, "<td>done</td>"); got != want {
			t.Errorf("page %d lists %d placements, want %d", page, got, want)
		}
	}
}
