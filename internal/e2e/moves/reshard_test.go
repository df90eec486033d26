package moves

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/reshard"
)

// familyOfT adds to table t, in the schema that stands in place of @.
const familyOfT = `CREATE TABLE @.kinds (id int PRIMARY KEY); INSERT INTO @.kinds VALUES (1);
	CREATE TABLE @.notes (LIKE @.t, PRIMARY KEY (k, id), FOREIGN KEY (k, id) REFERENCES @.t ON DELETE CASCADE); INSERT INTO @.notes TABLE @.t;
	CREATE TABLE @.events (LIKE @.t, at date DEFAULT '2026-06-01', kind int DEFAULT 1 REFERENCES @.kinds, PRIMARY KEY (k, id, at)) PARTITION BY RANGE (at);
	CREATE TABLE @.events_2025 PARTITION OF @.events FOR VALUES FROM ('2025-01-01') TO ('2026-01-01');
	CREATE TABLE @.events_2026 PARTITION OF @.events FOR VALUES FROM ('2026-01-01') TO ('2027-01-01');
	INSERT INTO @.events SELECT *, date '2025-01-01' + id::int % 700 FROM @.t; GRANT ALL ON @.events, @.notes TO app;`

func reshardPlan(c *rig.Cluster, pairs ...string) reshard.Plan {
	return rig.Decode[reshard.Plan](c.Post("/reshards/plan", rig.Form(pairs...)).Want(http.StatusOK))
}

func TestReshardAFamilyUnderLoad(t *testing.T) {
	t.Parallel()
	const rows = 2000
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(rows, "t")
	c.Owner.Exec(strings.ReplaceAll(familyOfT, "@", "public") + strings.ReplaceAll(familyOfT, "@", "twin"))
	keyed := func(key string) []string {
		return []string{"table", "t", "key", key, "table", "notes", "key", key, "table", "events", "key", key}
	}
	c.Await(c.Start("/distributions", append(keyed("k"), "reference", "kinds", "shards", "4")...), jobs.Succeeded)
	shape := c.Coordinator.Rows(rig.RouterShape)
	gateway := c.NewGateway(rig.GatewayOptions{})
	gateway.SwitchOn()
	load := rig.StartLoad(gateway.As(rig.AppRole), rig.LoadOptions{Tables: []string{"t", "events"}, Rows: rows, Seed: 21, Gentle: true, NoRetry: true})
	for _, stage := range []struct {
		form   []string
		key    string
		shards int
	}{{[]string{"table", "notes", "shards", "14"}, "k", 14}, {[]string{"table", "t", "shards", "3"}, "k", 3}, {keyed("id"), "id", 3}} {
		c.Await(c.Start("/reshards", stage.form...), jobs.Succeeded)
		load.Await(20)
		load.Still(func() { c.EqualTwins("t", "notes", "events") })
		if got := len(c.Placements("events")); got != stage.shards {
			t.Errorf("there are %d shards, not %d", got, stage.shards)
		}
		c.OnRightShards("notes", stage.key)
		load.Still(c.Tidy) // the gateway prepares the load's transactions
	}
	load.Stop()
	rig.WantDrift(t, c)
	if got := c.Coordinator.Rows(rig.RouterShape); !slices.Equal(got, shape) {
		t.Errorf("the routers were\n%q\nand are\n%q", shape, got)
	}
	c.App.Fails(pgerrcode.ForeignKeyViolation, "INSERT INTO notes (k, id) VALUES (-1, -1)")
	c.App.Fails(pgerrcode.ForeignKeyViolation, "INSERT INTO events (k, id, kind) VALUES (-1, -1, 2)")
	c.Coordinator.Want("1", "SELECT count(DISTINCT group_id) FROM shardhelm.placements")
}

func TestReshardSwitchesEveryRouterAndShutsTheOldShards(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.AdsSchema + `; ALTER TABLE companies ADD n serial, ADD code bigint GENERATED ALWAYS AS IDENTITY;
		CREATE VIEW names AS SELECT id, name FROM companies GROUP BY id; COMMENT ON TABLE companies IS 'kept';
		CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.name = upper(NEW.name); RETURN NEW; END$$;
		CREATE TRIGGER shout BEFORE INSERT ON companies FOR EACH ROW EXECUTE FUNCTION shout()`)
	c.Await(c.Start("/distributions", "table", "companies", "key", "id", "table", "ads", "key", "company_id", "table", "clicks", "key", "company_id",
		"reference", "kinds", "shards", "2"), jobs.Succeeded)
	c.Change("CREATE TABLE plain (k int)")
	for code, form := range map[string][]string{
		"no_change": {"table", "ads", "shards", "2"}, "not_distributed": {"table", "kinds", "shards", "3"}, "bad_field": {"table", "ads", "shards", "0"},
		"foreign_key": {"table", "clicks", "key", "ad"}, "partition": {"table", "clicks_old", "key", "ad"}, "colocation": {"table", "ads", "colocate_with", "plain"},
	} {
		c.Post("/reshards", rig.Form(form...)).Refused(code)
	}

	before := c.TakeInventory()
	id := c.Start("/reshards", "table", "ads", "shards", "3", "cutover", "manual")
	c.Await(id, jobs.Waiting)
	c.Pages().Get(fmt.Sprintf("/jobs/%d", id)).Want(http.StatusOK, "From the old shards to the new", "Behind by")
	c.Ask(id, jobs.Cancel)
	c.Await(id, jobs.Canceled)
	before.Unchanged()

	old := c.Placements("companies")[0]
	trap := c.Trap(fault.BeforeFinish)
	id = c.Start("/reshards", "table", "ads", "shards", "1")
	trap.Wait()
	if _, err := old.TryRows("UPDATE " + old.Table + " SET name = 'lost'"); err == nil {
		t.Error("an old shard took a write after the cutover")
	}
	trap.Release()
	c.Await(id, jobs.Succeeded)
	c.Owner.Want("NEW|13|13", "INSERT INTO companies (id, name) VALUES (13, 'new') RETURNING name, n, code")
	c.Owner.Want("13|kept", "SELECT count(*), obj_description('companies'::regclass) FROM names")
	c.Owner.Exec("DELETE FROM companies WHERE id = 1")
	c.Owner.Want("44", "SELECT count(*) FROM clicks")
	c.Change("ALTER TABLE ads ADD note text")
	rig.WantDrift(t, c)
	c.Tidy()
}

func TestAFinishedTableIsNotCopiedAgain(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Process: true})
	c.CreateTwinned(1000, "t", "u")
	load := rig.StartLoad(c.App, rig.LoadOptions{Tables: []string{"t", "u"}, Rows: 1000, Seed: 5, Gentle: true})
	// Emptying a shard gives it another file.
	const files = "SELECT pg_relation_filenode(oid) FROM pg_class WHERE relname = $1 AND relkind = 'r' ORDER BY oid DESC LIMIT 1"
	for i, start := range []func() int64{
		func() int64 {
			return c.Start("/distributions", "table", "t", "key", "k", "table", "u", "key", "k", "shards", "2")
		},
		func() int64 { return c.Start("/reshards", "table", "t", "shards", "3") },
	} {
		trap := c.Trap(fault.AfterTableCopied)
		id := start()
		trap.Wait()
		// One target stands still after its first table, which the others go on to finish. They get it from one node, and then from two.
		var table string
		rig.Eventually(t, "a finished table", func() bool {
			return slices.ContainsFunc([]string{"t", "u"}, func(name string) bool {
				table = name
				return !slices.ContainsFunc(c.Workers, func(w *rig.Node) bool {
					return w.Text("SELECT count(*) FROM shardhelm.streams WHERE name LIKE '% table public.' || $1", name) != strconv.Itoa(i+1)
				})
			})
		})
		file := c.Workers[0].Text(files, table)
		c.KillConsole()
		load.Await(20)
		c.StartConsole()
		c.Await(id, jobs.Succeeded)
		c.Workers[0].Want(file, files, table)
		load.Still(func() { c.EqualTwins("t", "u") })
		c.Tidy()
	}
}

func TestLimitsChangeWhileAJobRuns(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(20_000, "t")
	// At this rate the copy would take hours.
	id := c.Start("/distributions", "table", "t", "key", "k", "shards", "2", "rate_limit", "1", "cutover", "manual")
	path := fmt.Sprintf("/jobs/%d", id)
	c.Until(id, "the copy", func(job jobs.Job) bool { return job.Progress.Copy.Rows > 0 })
	c.Post(path+"/limits", rig.Form("rate_limit", "-1")).Refused("bad_field")
	c.Post(path+"/limits", rig.Form("rate_limit", "0")).Want(http.StatusOK)
	c.Await(id, jobs.Waiting)

	c.Ask(id, jobs.Pause)
	c.Until(id, "the pause", func(job jobs.Job) bool { return job.State == jobs.Paused })
	c.Post(path+"/limits", rig.Form("max_wal_mb", "1")).Want(http.StatusOK)
	c.Owner.Exec("UPDATE t SET n = 1")
	if job := c.Await(id, jobs.Failed); !strings.Contains(job.Error, "WAL") {
		t.Errorf("the job failed with %q", job.Error)
	}
	c.Post(path+"/limits", rig.Form("rate_limit", "0")).Refused("job_ended")
	c.Pages().Get("/history").Want(http.StatusOK, "a WAL ceiling of 1 MB")
}

func TestAReshardsPlanNamesWhatItWouldBreak(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE TABLE t (k int, other int); CREATE FUNCTION seven() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.other := 7; RETURN NEW; END$$;
		CREATE TRIGGER seven BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION seven()`)
	c.Route(c.Workers[0])
	c.Distribute("t", "k", 2)
	c.Post("/reshards", rig.Form("table", "t", "key", "k")).Refused("no_change")
	c.Post("/reshards", rig.Form("table", "t", "key", "other")).Want(http.StatusConflict, "trigger_key", "whole_row_logging")
	if plan := reshardPlan(c, "table", "t", "shards", "3"); len(plan.Problems)+len(plan.Hazards) > 0 {
		t.Errorf("another shard count alone has %+v", plan.Verdict)
	}
	shard := c.Placements("t")[1]
	shard.Exec("CREATE VIEW mine AS TABLE " + shard.Table + "; GRANT SELECT ON " + shard.Table + " TO PUBLIC")
	c.Post("/reshards", rig.Form("table", "t", "shards", "3")).Want(http.StatusConflict, "direct_clients", "mine will be dropped", "the grants to PUBLIC")
	c.Workers[0].Exec("CREATE VIEW routed AS TABLE t")
	c.Post("/reshards", rig.Form("table", "t", "shards", "3", "accept", "all")).Refused("dependent")
}
