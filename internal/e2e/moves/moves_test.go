package moves

import (
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/move"
)

func rebalancePlan(c *rig.Cluster, pairs ...string) move.Plan {
	return rig.Decode[move.Plan](c.Post("/rebalances/plan", rig.Form(pairs...)).Want(http.StatusOK))
}

func TestGrowShrinkAndLeaveUnderLoad(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 3, Unenrolled: true})
	c.Enroll(c.Workers[0])
	c.Enroll(c.Workers[1])
	c.CreateTwinned(6000, "t", "u")
	load := rig.StartLoad(c.App, rig.LoadOptions{Tables: []string{"t", "u"}, Rows: 6000, Seed: 4, Gentle: true})
	stage := func(path string, pairs ...string) {
		t.Helper()
		c.Await(c.Start(path, pairs...), jobs.Succeeded)
		load.Await(20)
		load.Still(func() { c.EqualTwins("t", "u") })
		c.Tidy()
	}
	stage("/distributions", "table", "t", "key", "k", "table", "u", "key", "k", "shards", "6")
	c.Enroll(c.Workers[2])
	if plan := rebalancePlan(c); len(plan.Moves) < 2 || plan.Workers[2].Before.Bytes != 0 || plan.Workers[2].After.Bytes == 0 {
		t.Fatalf("the plan does not fill the new worker: %+v", plan)
	}
	stage("/rebalances")
	c.Post("/nodes/worker-1/remove", nil).Refused("holds_shards")
	stage("/rebalances", "drain", "worker-1")
	c.OnRightShards("t", "k")
	c.Post("/nodes/worker-1/remove", nil).Want(http.StatusOK)
	c.Workers[0].Want("0", "SELECT count(*) FROM pg_namespace WHERE nspname ~ '^shardhelm'")
	stage("/undistributions", "table", "t", "table", "u")
	c.App.Exec("INSERT INTO t (k, id) VALUES (-1, -1) ON CONFLICT (k, id) DO NOTHING")
}

func TestMoveSwitchesEveryRouterAndShutsTheOldPlace(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.AdsSchema + "; CREATE VIEW names AS SELECT id, name FROM companies GROUP BY id")
	routed := c.Route(c.Workers[0])
	c.Await(c.Start("/distributions", "table", "companies", "key", "id", "table", "ads", "key", "company_id", "table", "clicks", "key", "company_id",
		"reference", "kinds", "shards", "2"), jobs.Succeeded)
	if plan := rebalancePlan(c); len(plan.Moves) > 0 {
		t.Errorf("an even cluster gets moves: %+v", plan.Moves)
	}
	for code, form := range map[string][]string{
		"already_there": {"ads", "0", "worker-1"}, "unknown_shard": {"ads", "2", "worker-1"},
		"unknown_node": {"ads", "0", "coordinator"}, "not_distributed": {"kinds", "0", "worker-2"}, "bad_field": {"ads", "", "worker-2"},
	} {
		c.Post("/moves", rig.Form("table", form[0], "shard", form[1], "node", form[2])).Refused(code)
	}

	old := c.Placements("companies")[0]
	company := old.Text("SELECT min(id) FROM " + old.Table)
	locked := c.Trap(fault.AfterDrain)
	id := c.Start("/moves", "table", "ads", "shard", "0", "node", "worker-2", "cutover", "manual")
	c.Await(id, jobs.Waiting)
	old.Exec("DELETE FROM " + old.Table + " WHERE id = " + company)
	c.Ask(id, jobs.CutOver)
	locked.Wait()
	direct := make(chan error)
	go func() { direct <- old.Try("UPDATE " + old.Table + " SET name = 'lost'") }()
	old.Until("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
	locked.Release()
	if err := <-direct; err == nil {
		t.Error("a write to the old placement was accepted")
	}
	c.Await(id, jobs.Succeeded)

	for _, db := range []*rig.DB{c.App, routed} {
		db.Want("11|44", "SELECT (SELECT count(*) FROM companies), count(*) FROM clicks")
		db.Fails(pgerrcode.ForeignKeyViolation, "INSERT INTO ads VALUES ("+company+", 1)")
	}
	c.App.Want("11", "SELECT count(*) FROM names")
	c.Workers[0].Want(c.Coordinator.Text(rig.RouterShape), rig.RouterShape)
	c.Workers[0].Want("0", "SELECT count(*) FROM pg_namespace WHERE nspname ~ '_shard_'")
	c.Workers[1].Want("0", "SELECT count(*) FROM pg_constraint WHERE NOT convalidated")

	// A canceled rebalance leaves the shards where they were.
	before, copied := c.TakeInventory(), c.Trap(fault.AfterCopy)
	id = c.Start("/rebalances")
	copied.Wait()
	c.Ask(id, jobs.Cancel)
	c.Await(id, jobs.Canceled)
	before.Unchanged()

	c.Await(c.Start("/undistributions", "table", "companies", "table", "ads", "table", "clicks"), jobs.Succeeded)
	routed.Fails(pgerrcode.UndefinedTable, "SELECT FROM ads")
	c.App.Fails(pgerrcode.ForeignKeyViolation, "DELETE FROM kinds")
	c.Tidy()
}

func dumpSchema(t *testing.T, c *rig.Cluster) []string {
	t.Helper()
	dump, err := exec.CommandContext(t.Context(), rig.Program("pg_dump"), "--schema-only", "--schema", "public", c.Coordinator.URL).Output()
	if err != nil {
		t.Fatal(err)
	}
	// The key of \restrict is random.
	return slices.DeleteFunc(strings.Split(string(dump), "\n"), func(line string) bool { return strings.HasPrefix(line, `\`) })
}

func TestUndistributionRestoresTheSchemaExactly(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{CoordinatorSettings: localpg.Settings{"allow_in_place_tablespaces": "on"}})
	c.Coordinator.Exec("CREATE TABLESPACE cold OWNER owner LOCATION ''")
	c.Owner.Exec(rig.AdsSchema + `; CREATE TYPE mood AS ENUM ('ok');
		CREATE TABLE notes (gone int, company_id int NOT NULL REFERENCES companies, id bigint GENERATED ALWAYS AS IDENTITY (START 5), s serial,
			m mood DEFAULT 'ok', v text COLLATE "C" CHECK (v <> ''), twice int GENERATED ALWAYS AS (s * 2) STORED, UNIQUE (company_id, id) WITH (fillfactor = 80)) WITH (fillfactor = 90);
		ALTER TABLE notes DROP gone, ALTER v SET STORAGE MAIN, ALTER v SET STATISTICS 7, CLUSTER ON notes_company_id_id_key;
		CREATE INDEX recent ON notes (lower(v)) TABLESPACE cold WHERE s > 0; ALTER INDEX recent ALTER 1 SET STATISTICS 9;
		ALTER TABLE notes SET TABLESPACE cold; ALTER INDEX notes_company_id_id_key SET TABLESPACE cold; COMMENT ON SEQUENCE notes_id_seq IS 'f';
		COMMENT ON TABLE notes IS 'a'; COMMENT ON COLUMN notes.v IS 'b'; COMMENT ON INDEX recent IS 'c'; COMMENT ON CONSTRAINT notes_v_check ON notes IS 'd';
		COMMENT ON CONSTRAINT notes_company_id_fkey ON notes IS 'e';
		CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.v := concat(NEW.v, '!'); RETURN NEW; END $$;
		CREATE TRIGGER stamp BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION stamp();
		GRANT SELECT (v) ON notes TO PUBLIC; CREATE VIEW named AS SELECT id, name FROM companies GROUP BY id;
		INSERT INTO notes (company_id) VALUES (1), (2)`)
	dump, before := dumpSchema(t, c), c.TakeInventory()
	c.Await(c.Start("/distributions", "table", "companies", "key", "id", "table", "ads", "key", "company_id", "table", "clicks", "key", "company_id",
		"table", "notes", "key", "company_id", "reference", "kinds", "shards", "3"), jobs.Succeeded)
	c.Post("/undistributions", rig.Form("table", "companies", "accept", "all")).Refused("foreign_key")
	c.Post("/undistributions", rig.Form("table", "kinds", "accept", "all")).Refused("foreign_key")
	c.Post("/undistributions", rig.Form("table", "notes", "table", "clicks", "table", "ads", "table", "companies")).Want(http.StatusConflict, "drops_old_table")

	id := c.Start("/undistributions", "table", "companies", "table", "ads", "table", "clicks", "table", "notes", "cutover", "manual")
	c.Await(id, jobs.Waiting)
	c.Owner.Exec("INSERT INTO notes (company_id) VALUES (3); UPDATE notes SET m = NULL; TRUNCATE clicks_old; DELETE FROM companies WHERE id = 12")
	c.CutOver(id)
	c.Await(c.Start("/undistributions", "table", "kinds"), jobs.Succeeded)

	if diff := cmp.Diff(dump, dumpSchema(t, c)); diff != "" {
		t.Errorf("pg_dump before (-) and after (+):\n%s", diff)
	}
	before.Unchanged()
	c.Owner.Exec("INSERT INTO notes (company_id) VALUES (4)")
	c.Owner.Want("5|1|!\n6|2|!\n7|3|!\n8|4|!", "SELECT id, s, v FROM notes ORDER BY 1")
	c.Owner.Want("22", "SELECT count(*) FROM clicks")
}

func TestOldSnapshotsNeverMissAnUndistributedRow(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(10, "t")
	c.Distribute("t", "k", 2)
	older := c.App.Session()
	older.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	locked := c.Trap(fault.AfterCutoverLock)
	id := c.Start("/undistributions", "table", "t")
	c.Until(id, "the old snapshot is named", func(job jobs.Job) bool {
		return job.Phase == "cut over" && rig.BlockedBy(older.Int("SELECT pg_backend_pid()"))(job)
	})
	older.Want("10", "SELECT count(*) FROM t")
	older.Exec("COMMIT")

	// One that is taken while the last changes are drained may lack them.
	locked.Wait()
	older.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	locked.Release()
	c.Until(id, "it cuts over", func(job jobs.Job) bool { return job.Phase == "finish" })
	older.Fails(pgerrcode.SerializationFailure, "SELECT count(*) FROM t")
	older.Exec("ROLLBACK")
	c.Await(id, jobs.Succeeded)
	older.Want("10", "SELECT count(*) FROM t")
}

func TestARebalanceCountsTheRowsOfAllItsMoves(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(1000, "t")
	c.Distribute("t", "k", 6)
	var rows int64
	for _, p := range c.Placements("t") {
		if p.Node == c.Workers[0] {
			p.Exec("ANALYZE " + p.Table)
			rows += int64(p.Int("SELECT count(*) FROM " + p.Table))
		}
	}
	first := c.Trap(fault.AfterCopy)
	id := c.Start("/rebalances", "drain", "worker-1")
	first.Wait()
	if copied := c.Job(id).Progress.Copy; copied.Rows == 0 || copied.Rows >= copied.TotalRows {
		t.Errorf("after the first of three moves: %+v", copied)
	}
	first.Release()
	if copied := c.Await(id, jobs.Succeeded).Progress.Copy; copied.Rows != rows || copied.TotalRows != rows {
		t.Errorf("%d rows were moved, and the job shows %+v", rows, copied)
	}
}
