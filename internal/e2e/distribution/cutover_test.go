package distribution

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestSessionsCarryOnAcrossTheCutover(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(100, "t")
	c.Owner.Exec(`CREATE VIEW tv AS SELECT k, id FROM t; GRANT ALL ON tv TO app;
		CREATE FUNCTION put(i int) RETURNS void LANGUAGE plpgsql AS 'BEGIN INSERT INTO t (k, id) VALUES (i, i); END'`)
	id := c.StartStreaming("table", "t", "key", "k", "shards", "4")
	writes := []string{"EXECUTE put(%d)", "INSERT INTO tv VALUES (%d, %[1]d)", "SELECT put(%d)"}
	var sessions []*rig.DB
	for i, write := range writes {
		sessions = append(sessions, c.App.Session())
		sessions[i].Exec("PREPARE put(int) AS INSERT INTO t (k, id) VALUES ($1, $1)")
		for n := range 8 { // enough for a generic plan
			sessions[i].Exec(fmt.Sprintf(write, 1000+100*i+n))
		}
	}

	open := c.App.Session()
	open.Exec("BEGIN; INSERT INTO t (k, id) VALUES (500, 500)")
	locked := c.Trap(fault.AfterCutoverLock)
	c.Ask(id, jobs.CutOver)
	c.Until(id, "the open insert is named", rig.BlockedBy(open.Int("SELECT pg_backend_pid()")))
	open.Exec("COMMIT")
	locked.Wait()
	var queued errgroup.Group
	for i, write := range writes {
		queued.Go(func() error { return sessions[i].Try(fmt.Sprintf(write, 2000+i)) })
	}
	c.Coordinator.Until("SELECT count(*) = 3 FROM pg_stat_activity WHERE usename = 'app' AND wait_event_type = 'Lock'")
	locked.Release()
	if err := queued.Wait(); err != nil {
		t.Fatal(err)
	}
	c.Await(id, jobs.Succeeded)
	c.App.Want("128", "SELECT count(*) FROM t")
	c.Coordinator.Want("125", "SELECT count(*) FROM "+c.Coordinator.Text("SELECT old_table FROM shardhelm.tables"))
}

func TestBlockedCutoverNamesTheReaderAndWaitsForTheOperator(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(100, "t")
	id := c.StartStreaming("table", "t", "key", "k", "shards", "4", "lock_timeout", "100ms", "retry_for", "300ms")
	reader := c.App.Session()
	reader.Exec("BEGIN; SELECT FROM t")
	c.Ask(id, jobs.CutOver)
	job := c.Await(id, jobs.Waiting)
	if pid := reader.Text("SELECT pg_backend_pid()"); !strings.Contains(job.Progress.Activity, "process "+pid) {
		t.Errorf("the job does not name process %s: %s", pid, job.Progress.Activity)
	}
	if job.Progress.HeldMillis == 0 {
		t.Error("the attempts that let go do not count as holding writes")
	}
	c.App.Exec("DELETE FROM t WHERE id <= 10")
	reader.Exec("COMMIT")
	c.CutOver(id)
	c.App.Want("90", "SELECT count(*) FROM t")
}

func TestOldSnapshotGetsAnErrorRatherThanTooFewRows(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(100, "t", "u")
	c.Distribute("u", "k", 4)
	id := c.StartStreaming("table", "t", "key", "k", "shards", "4")
	early := c.App.Session()
	early.Exec("BEGIN; SELECT count(*) FROM u")
	c.App.Exec("INSERT INTO t (k, id) SELECT i, -i FROM generate_series(1, 20) i")
	c.CutOver(id)
	early.Fails(pgerrcode.SerializationFailure, "SELECT count(*) FROM t")
	early.Exec("ROLLBACK")
	early.Want("120", "SELECT count(*) FROM t")
	for _, worker := range c.Workers {
		worker.Until("SELECT NOT EXISTS (SELECT FROM pg_policy)")
	}
}

func TestCancelLeavesEverythingAsItWas(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(500, "t")
	c.Owner.Exec("CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE t ADD m mood")
	before := c.TakeInventory()
	load := rig.StartLoad(c.App, rig.LoadOptions{Tables: []string{"t"}, Rows: 500, Seed: 2})
	for _, point := range []fault.Point{
		fault.AfterShardsCreated, fault.AfterSlotCreated, fault.DuringCopy, fault.AfterCopy, fault.AfterApply,
		fault.BeforeVerify, fault.AfterCutoverLock, fault.AfterDrain,
	} {
		t.Log(point)
		trap := c.Trap(point)
		id := c.Start("/distributions", "table", "t", "key", "k", "shards", "4")
		trap.Wait()
		c.Ask(id, jobs.Cancel)
		c.Await(id, jobs.Canceled)
		before.Unchanged()
		load.Await(5)
	}
	load.Stop()
	c.EqualTwins("t")
}

func TestOpenTransactionAtTheStartIsNamed(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(10, "t", "u")
	before := c.TakeInventory()
	writer := c.App.Session()
	writer.Exec("BEGIN; DELETE FROM u")
	id := c.Start("/distributions", "table", "t", "key", "k", "shards", "2")
	c.Until(id, "the writer is named", rig.BlockedBy(writer.Int("SELECT pg_backend_pid()")))
	c.Ask(id, jobs.Cancel)
	c.Await(id, jobs.Canceled)
	before.Unchanged()
}

func TestChangesBehindTheJobsBackFailItCleanly(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(100, "t")
	for _, tc := range []struct{ meddle, undo, want string }{
		{"ALTER TABLE t ADD c int; UPDATE t SET c = 1", "ALTER TABLE t DROP c", "was changed"},
		{"ALTER TABLE t ALTER n TYPE int USING n + 1", "SELECT", "was changed"},
		{"CREATE INDEX i ON t (n)", "DROP INDEX i", "was changed"},
		{"ALTER TABLE t RENAME TO s; UPDATE s SET n = 0", "ALTER TABLE s RENAME TO t", "t"},
		{"CREATE MATERIALIZED VIEW m AS TABLE t", "DROP MATERIALIZED VIEW m", "materialized view public.m"},
		{"CREATE TABLE c (k bigint, id bigint, FOREIGN KEY (k, id) REFERENCES t)", "DROP TABLE c", "foreign key"},
		{"DO $$ BEGIN EXECUTE format('ALTER PUBLICATION %I SET (publish = insert)', (SELECT pubname FROM pg_publication)); END $$", "SELECT", "publication"},
	} {
		before := c.TakeInventory()
		id := c.StartStreaming("table", "t", "key", "k", "shards", "2")
		c.Coordinator.Exec(tc.meddle)
		c.Post(fmt.Sprintf("/jobs/%d/cutover", id), nil) // refused if the job has noticed already
		job := c.Until(id, "the job ends", func(job jobs.Job) bool { return job.State.Ended() })
		if job.State != jobs.Failed || !strings.Contains(job.Error, tc.want) {
			t.Errorf("after %s the job is %s: %s", tc.meddle, job.State, job.Error)
		}
		c.Coordinator.Exec(tc.undo)
		before.Unchanged()
	}
}

func TestVerificationNamesADamagedShard(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(200, "t")
	for _, damage := range []string{"DELETE FROM %[1]s WHERE id = (SELECT min(id) FROM %[1]s)", "UPDATE %[1]s SET v = upper(v) WHERE id = (SELECT min(id) FROM %[1]s)"} {
		trap := c.Trap(fault.BeforeVerify)
		id := c.Start("/distributions", "table", "t", "key", "k", "shards", "4")
		trap.Wait()
		shard := c.Workers[1].Text(`SELECT oid::regclass FROM pg_class WHERE relname = 't' AND relnamespace::regnamespace::text ~ '_3_\d+$'`)
		c.Workers[1].Exec(fmt.Sprintf(damage, shard))
		trap.Release()
		if job := c.Await(id, jobs.Failed); !strings.Contains(job.Error, "worker-2, shard 3 of public.t") || job.Placements.Failed != 1 {
			t.Errorf("%d failed: %s", job.Placements.Failed, job.Error)
		}
		c.EqualTwins("t")
	}

	// Shards that fail alike are shown together.
	trap := c.Trap(fault.BeforeVerify)
	id := c.Start("/distributions", "table", "t", "key", "k", "shards", "4")
	trap.Wait()
	for _, shard := range c.Workers[0].Rows("SELECT oid::regclass FROM pg_class WHERE relname = 't'") {
		c.Workers[0].Exec("DELETE FROM " + shard)
	}
	trap.Release()
	c.Await(id, jobs.Failed)
	c.Pages().Get(fmt.Sprintf("/jobs/%d", id)).Want(http.StatusOK, "2 placements:", "worker-1, shard 0 of public.t; worker-1, shard 2 of public.t")
}

func TestPauseRateLimitAndWALCeiling(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(5000, "t")
	before := c.TakeInventory()
	id := c.Start("/distributions", "table", "t", "key", "k", "shards", "2", "rate_limit", "20", "max_wal_mb", "8")
	c.Until(id, "rows are copied", func(job jobs.Job) bool { return job.Progress.Copy.Rows > 0 })
	c.Ask(id, jobs.Pause)
	job := c.Until(id, "it pauses", func(job jobs.Job) bool { return job.State == jobs.Paused })
	if copied := job.Progress.Copy; job.Phase != "copy" || copied.RowsPerSecond > 20 {
		t.Errorf("phase %s: %+v", job.Phase, copied)
	}
	c.Owner.Exec("SELECT pg_logical_emit_message(true, 'other', repeat('x', 1000000)) FROM generate_series(1, 10)")
	if job := c.Await(id, jobs.Failed); !strings.Contains(job.Error, "ceiling of 8 MB") {
		t.Error(job.Error)
	}
	before.Unchanged()

	id = c.StartStreaming("table", "t", "key", "k", "shards", "2")
	c.Ask(id, jobs.Pause)
	c.Coordinator.Until("SELECT NOT active FROM pg_replication_slots")
	c.App.Exec("UPDATE t SET n = 1; UPDATE twin.t SET n = 1")
	c.Until(id, "lag shows", func(job jobs.Job) bool { return job.Progress.Lag.Bytes > 100_000 && job.Progress.Lag.Seconds > 0 })
	c.Ask(id, jobs.Resume)

	// While only another table is written, the slot still advances.
	c.App.Exec("UPDATE twin.t SET n = n")
	c.Coordinator.Until("SELECT confirmed_flush_lsn >= $1::pg_lsn FROM pg_replication_slots", c.Coordinator.Text("SELECT pg_current_wal_lsn()"))
	c.CutOver(id)
	c.EqualTwins("t")
}

func TestEmptyTableNeedsNoSlot(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(0, "t", "u")
	finishing := c.Trap(fault.BeforeFinish)
	id := c.Start("/distributions", "table", "t", "key", "k", "shards", "300")
	finishing.Wait()
	c.NoLeftovers()
	finishing.Release()
	c.Await(id, jobs.Succeeded)
	c.App.Exec("INSERT INTO t (k, id) SELECT i, i FROM generate_series(1, 1000) i")
	c.App.Want("1000", "SELECT count(*) FROM t")

	// One that fills up meanwhile is copied after all.
	created := c.Trap(fault.AfterShardsCreated)
	id = c.Start("/distributions", "table", "u", "key", "k", "shards", "4")
	created.Wait()
	c.App.Exec("INSERT INTO u (k, id) VALUES (1, 1)")
	created.Release()
	c.Await(id, jobs.Succeeded)
	c.App.Want("1", "SELECT count(*) FROM u")
	c.Tidy()
}
