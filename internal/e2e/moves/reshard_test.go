package moves

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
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
		c.Tidy()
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
	for _, shards := range rig.Size([]string{"5"}, []string{"260", "300", "5"}) {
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

func TestAFinishedTableIsNotCopiedAgain(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Process: true})
	c.CreateTwinned(1000, "t", "u")
	load := rig.StartLoad(c.App, rig.LoadOptions{Tables: []string{"t", "u"}, Rows: 1000, Seed: 5, Gentle: true})
	// Emptying a shard gives it another file.
	const files = "SELECT pg_relation_filenode(oid) FROM pg_class WHERE relname = 't' AND relkind = 'r' ORDER BY oid DESC LIMIT 1"
	for _, start := range []func() int64{
		func() int64 {
			return c.Start("/distributions", "table", "t", "key", "k", "table", "u", "key", "k", "shards", "2")
		},
		func() int64 { return c.Start("/reshards", "table", "t", "shards", "3") },
	} {
		trap := c.Trap(fault.AfterTableCopied)
		id := start()
		trap.Wait()
		file := c.Workers[0].Text(files)
		c.KillConsole()
		load.Await(20)
		c.StartConsole()
		c.Await(id, jobs.Succeeded)
		c.Workers[0].Want(file, files)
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
