package plans

import (
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/views"
)

// runOnce presses Run several times at once, and once more when the job has succeeded.
func runOnce(t *testing.T, c *rig.Cluster, plan rig.SavedPlan) {
	t.Helper()
	c.Pages().Get(plan.Path("")).Want(http.StatusOK, ">Run<")
	before := c.Coordinator.Int("SELECT count(*) FROM shardhelm.jobs")
	answers := make([]rig.Response, 3)
	var pressing sync.WaitGroup
	for i := range answers {
		pressing.Go(func() { answers[i] = c.Run(plan) })
	}
	pressing.Wait()
	job := c.Await(answers[0].Started(), jobs.Succeeded)
	for _, answer := range append(answers, c.Run(plan)) {
		if answer.Started() != job.ID {
			t.Errorf("%s started the jobs %d and %d", plan.Title, job.ID, answer.Started())
		}
	}
	after := rig.Decode[rig.SavedPlan](c.Get(plan.Path("")))
	if made := c.Coordinator.Int("SELECT count(*) FROM shardhelm.jobs") - before; made != 1 || after.Job != job.ID || after.State != plans.Started ||
		job.Title != plan.Title || job.Kind != plan.Kind {
		t.Errorf("%+v made %d jobs, among them %s: %s", after.Entry, made, job.Kind, job.Title)
	}
	c.Pages().Get(views.JobPath(job.ID)).Want(http.StatusOK, plan.Path(""))
}

func TestEveryKindOfJobRunsFromItsPlanOnce(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Unenrolled: true})
	c.Owner.Exec(rig.SmallTable + "; CREATE TABLE kinds (id int PRIMARY KEY)")
	run := func(path string, pairs ...string) { t.Helper(); runOnce(t, c, c.Save(path, pairs...)) }
	for _, worker := range c.Workers {
		run("/workers/plan", "name", worker.Name, "url", worker.ConsoleURL())
	}
	c.Coordinator.Want("0", "SELECT count(*) FROM shardhelm.plans p WHERE strpos(p::text, $1) > 0", rig.Password)
	run("/distributions/plan", "table", "t", "key", "k", "shards", "2")
	run("/references/plan", "table", "kinds")
	run("/tables/t/drop-old/plan")
	run("/changes/plan", "sql", "ALTER TABLE t ADD c int")
	c.Workers[0].Exec("ALTER TABLE " + c.TableDetail("t").Shards[0].Schema + ".t ADD stray int")
	run("/drift/repairs/plan", "table", "t")
	run("/nodes/worker-1/routing/plan", "routing", "off")
	run("/moves/plan", "table", "t", "shard", "0", "node", "worker-2")
	run("/rebalances/plan", "drain", "worker-2")
	run("/nodes/worker-2/remove/plan")
	run("/undistributions/plan", "table", "t")
	c.App.Want("r|1000", "SELECT relkind, (SELECT count(*) FROM t) FROM pg_class WHERE oid = 't'::regclass")
	c.Pages().Get("/plans").Want(http.StatusOK, "Drain worker-2 with 2 moves")
}

func TestAPlanStopsAtWhatItDidNotShow(t *testing.T) {
	l := lab.New(t, rig.Options{})
	stale := func(plan rig.SavedPlan, differences ...string) {
		t.Helper()
		l.Run(plan).Want(http.StatusConflict, differences...)
		l.Pages().Run(plan).Want(http.StatusConflict, "Nothing was started", "no longer what would happen")
		l.Coordinator.Want("", "SELECT job_id FROM shardhelm.plans WHERE id = $1 AND job_id IS NOT NULL", plan.ID)
	}
	drift := func(shard int, column string) {
		node, name := l.ShardOf("t", shard)
		node.Exec("ALTER TABLE " + name + " ADD " + column + " int DEFAULT 1")
	}

	drift(0, "shown")
	repair := l.Save("/drift/repairs/plan", "table", "t")
	drift(1, "precious")
	stale(repair, "precious")
	l.Await(l.Run(rig.Decode[rig.SavedPlan](l.Post(repair.Path("/again"), nil))).Started(), jobs.Succeeded)

	l.Owner.Exec("CREATE SCHEMA old; CREATE TABLE old.shown (); CREATE TYPE mood AS ENUM (); CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE retyped (n int)")
	for _, tt := range []struct{ sql, meanwhile, want string }{
		{"DROP SCHEMA old CASCADE", "CREATE TABLE old.precious ()", "old.precious"},
		{"DROP TYPE mood CASCADE", "CREATE TABLE feelings (m mood)", "column m of public.feelings"},
		{"TRUNCATE parent CASCADE", "CREATE TABLE child (id int REFERENCES parent)", "public.child"},
		{"DROP TABLE IF EXISTS parent, later CASCADE", "CREATE TABLE later ()", "public.later"},
		{"ALTER TABLE retyped ADD c int", "DROP TABLE retyped", "retyped"},
	} {
		plan := l.Save("/changes/plan", "sql", tt.sql)
		l.Owner.Exec(tt.meanwhile)
		stale(plan, tt.want)
	}

	move, drain := l.Save("/moves/plan", "table", "t", "shard", "1", "node", "worker-1"), l.Save("/rebalances/plan", "drain", "worker-1")
	l.Succeed("/moves", rig.Form("table", "t", "shard", "1", "node", "worker-1"))
	stale(move, "no longer on worker-2")
	stale(drain, "worker-1")

	// A job that was queued behind another looks again when its turn comes.
	queued := l.Save("/changes/plan", "sql", "ALTER TABLE t ADD c int; DROP TABLE IF EXISTS fresh")
	blocker := l.App.Session()
	blocker.Exec("BEGIN; SELECT FROM t")
	first := l.StartChange("ALTER TABLE t ADD b int; CREATE TABLE fresh ()", "lock_timeout", "20ms")
	l.Until(first, "a blocker", func(job jobs.Job) bool { return len(job.Progress.Waits) > 0 })
	second := l.Run(queued).Started()
	blocker.Exec("COMMIT")
	lab.WantTexts(t, "the queued job", l.Await(second, jobs.Failed).Error, "did not show", "public.fresh")
	l.Coordinator.Want("0", "SELECT count(*) FROM fresh")
}

func TestWhatAPlanRefusesAndHowLongItIsKept(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	c.Owner.Exec(rig.SmallTable)
	c.Post("/changes/plan", rig.Form("sql", "SELECT 1")).Want(http.StatusOK)
	c.Get("/plans").Want(http.StatusOK, `"plans":[]`)
	c.Get("/plans/1").Want(http.StatusNotFound)

	deletion := c.Save("/changes/plan", "sql", "DELETE FROM t", "password", rig.Password)
	c.Post(deletion.Path("/run"), nil).Want(http.StatusConflict, "data_loss", "every row of public.t")
	c.Post("/changes/plan", rig.Form("sql", "DELETE FROM t")).Want(http.StatusOK, `"hazards":[]`)
	for sql, code := range map[string]string{"-- nothing": "empty", "ALTER\u00a0TABLE t ADD c int": "syntax", "ALTER ROLE app PASSWORD '********'": "masked_password"} {
		plan := c.Save("/changes/plan", "sql", sql)
		if c.Run(plan).Refused(code); plan.State != plans.Blocked {
			t.Errorf("%s is %s", sql, plan.State)
		}
	}
	c.Pages().Post("/changes/plan", rig.Form("sql", "SELECT 'kept'", "lanes", "0")).Want(http.StatusUnprocessableEntity, "Nothing was started", `href="#lanes"`, "kept")
	c.Follow(c.Pages().Get("/changes/plan")).Want(http.StatusOK, "<textarea")

	// Only the plan's own SQL runs.
	ran := c.Save("/changes/plan", "sql", "ALTER TABLE t DROP v")
	c.Await(c.Post(ran.Path("/run"), rig.Form("accept", "data_loss", "sql", "TRUNCATE t")).Started(), jobs.Succeeded)
	c.App.Want("1000", "SELECT count(*) FROM t")

	c.StopConsole()
	c.Coordinator.Exec("UPDATE shardhelm.plans SET planned_at = now() - make_interval(days => $1, hours => CASE id WHEN $2 THEN -1 ELSE 1 END)", plans.KeptDays, deletion.ID)
	c.StartConsole()
	rig.Eventually(t, "old plans to be cleared away", func() bool {
		return slices.Equal(c.Coordinator.Rows("SELECT title FROM shardhelm.plans ORDER BY id"), []string{deletion.Title, ran.Title})
	})
}
