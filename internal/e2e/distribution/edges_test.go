package distribution

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func TestWhatWouldGoWrongSilentlyIsNamed(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	c.Owner.Exec(`CREATE TABLE r (id int PRIMARY KEY, n int); CREATE TABLE known (v text);
		CREATE FUNCTION is_known(text) RETURNS boolean LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM public.known WHERE v = $1)';
		CREATE TABLE t (k int, r int REFERENCES r DEFERRABLE INITIALLY DEFERRED, v text CHECK (is_known(v)), at timestamptz CHECK (at::date > '2000-01-01'));
		CREATE TABLE p (k int, s int) PARTITION BY LIST (s); CREATE TABLE p1 PARTITION OF p DEFAULT;
		CREATE VIEW own AS SELECT k FROM ONLY t; CREATE VIEW versions AS SELECT xmin::text AS version FROM t;
		CREATE FUNCTION purge() RETURNS void LANGUAGE sql AS 'DELETE FROM t WHERE ctid IN (SELECT ctid FROM t LIMIT 10)';
		CREATE FUNCTION tenant() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.k := 1; RETURN NEW; END';
		CREATE TRIGGER tenant BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tenant();
		CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE r SET n = 1 WHERE id = NEW.n; RETURN NULL; END';
		CREATE TRIGGER bump AFTER INSERT ON r FOR EACH ROW EXECUTE FUNCTION bump()`)
	plan := rig.Decode[verdict.Verdict](c.Post("/distributions/plan", rig.Form("table", "t", "key", "k", "table", "p", "key", "k", "reference", "r")).Want(http.StatusOK))
	var problems []string
	for _, p := range plan.Problems {
		problems = append(problems, p.Code)
	}
	if slices.Sort(problems); strings.Join(problems, " ") != "foreign_key_deferred shared_object view_query view_query" {
		t.Errorf("problems: %+v", plan.Problems)
	}
	for _, code := range []string{"deferred", "partition_moves", "unstable_check", "trigger_key", "trigger_order", "function_statements"} {
		if !slices.Contains(verdict.Codes(plan.Hazards), code) {
			t.Errorf("hazard %s is missing from %v", code, verdict.Codes(plan.Hazards))
		}
	}
}

func TestJobsTakeTurnsAtTooFewSlots(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, CoordinatorSettings: localpg.Settings{"max_replication_slots": "2"}})
	c.CreateTwinned(10, "t", "u")
	prepared := c.Trap(fault.AfterShardsCreated)
	late := c.Start("/distributions", "table", "t", "key", "k", "shards", "2")
	prepared.Wait()
	copied := c.Trap(fault.BeforeVerify)
	early := c.Start("/distributions", "table", "u", "key", "k", "shards", "2")
	copied.Wait()
	prepared.Release()
	c.Until(late, "it waits for a slot", func(job jobs.Job) bool {
		return strings.Contains(job.Progress.Activity, "Waiting for a replication slot")
	})
	copied.Release()
	c.Await(early, jobs.Succeeded)
	c.Await(late, jobs.Succeeded)
	c.EqualTwins("t", "u")
}

func TestAWorkerThatIsGoneForGoodCanBeAbandoned(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(10, "t")
	c.Distribute("t", "k", 1)
	c.Owner.Exec("CREATE MATERIALIZED VIEW m AS SELECT k, id, v FROM t GROUP BY k, id")
	move := []string{"table", "t", "shard", "0", "node", "worker-2", "cutover", "manual"}
	c.Post("/moves", rig.Form(move...)).Refused("dependent")
	c.Owner.Exec("DROP MATERIALIZED VIEW m")
	id := c.Start("/moves", move...)
	c.Await(id, jobs.Waiting)
	c.Workers[1].Server.Crash()
	c.Ask(id, jobs.Cancel)
	c.Until(id, "the clean-up is stuck", func(job jobs.Job) bool { return job.Progress.Stuck })
	c.Get("/").Want(http.StatusOK, "cannot finish its clean-up")
	c.Ask(id, jobs.Abandon)
	c.Await(id, jobs.Canceled)
	c.Pages().Get("/history").Want(http.StatusOK, "operator asked to cancel", "operator asked to end without")

	c.Workers[1].Restart()
	var leftovers []status.Leftover
	rig.Eventually(t, "the shard that was left", func() bool {
		leftovers = slices.DeleteFunc(rig.Decode[status.Recovery](c.Get("/recovery")).Leftovers, func(l status.Leftover) bool { return l.Fix == "" })
		return len(leftovers) > 0
	})
	if left := leftovers[0]; len(leftovers) != 1 || left.Node != "worker-2" || left.Fix != "DROP TABLE "+c.Placements("t")[0].Table+";" {
		t.Errorf("leftovers: %+v", leftovers)
	}
	c.Workers[1].Server.Crash()
	c.Post("/nodes/worker-2/remove", nil).Want(http.StatusOK)
	c.Change("ALTER TABLE t ADD c int")
	c.Workers[0].Want("0", "SELECT count(*) FROM pg_replication_slots")
}

func TestARoutingWorkersOwnViewsAndClients(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(10, "t")
	worker := c.Workers[1]
	routed := c.Route(worker)
	const schemaGrants = "SELECT nspacl FROM pg_namespace WHERE nspname = 'public'"
	grants := c.Coordinator.Text(schemaGrants)
	id := c.StartStreaming("table", "t", "key", "k", "shards", "1", "retry_for", "0s")
	worker.Exec("CREATE VIEW mine AS TABLE t")
	c.Owner.Exec("GRANT SELECT (v) ON t TO PUBLIC")
	c.Ask(id, jobs.CutOver)
	if job := c.Await(id, jobs.Waiting); !strings.Contains(job.Progress.Activity, "public.mine") {
		t.Errorf("the view is not named: %s", job.Progress.Activity)
	}
	worker.Exec("DROP VIEW mine")
	c.CutOver(id)
	c.Coordinator.Want(grants, schemaGrants)

	idle := routed.Session()
	idle.Exec("BEGIN; SELECT FROM t")
	removed := make(chan rig.Response)
	go func() { removed <- c.Post("/nodes/worker-2/remove", nil) }()
	c.Coordinator.Until("SELECT bool_or((progress ->> 'attempt')::int > 1) IS TRUE FROM shardhelm.jobs")
	routed.Want("10", "SELECT count(*) FROM t")
	idle.Exec("COMMIT")
	(<-removed).Want(http.StatusOK)
	routed.Fails(pgerrcode.UndefinedTable, "SELECT FROM t")
}
