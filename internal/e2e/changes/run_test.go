package changes

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// repeat runs work over and over until the returned function is called, and counts the rounds.
func repeat(t *testing.T, work func()) (rounds *atomic.Int64, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	rounds = new(atomic.Int64)
	running.Go(func() {
		for ; ctx.Err() == nil; rounds.Add(1) {
			work()
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return rounds, stop
}

func TestOneBadShardChangesNoNode(t *testing.T) {
	l := lab.New(t, rig.Options{})
	worker, shard := l.ShardOf("t", 2)
	l.Prepare("UPDATE t SET v = NULL, n = 0 WHERE id IN (" + worker.Text("SELECT min(id) || ', ' || min(id) + 20 FROM "+shard) + ")")

	job := l.Fails("ALTER TABLE u ADD c int; ALTER TABLE t ALTER v SET NOT NULL", worker.Name+", shard 2 of public.t", "23502", "Nothing was changed")
	if job.Placements.Failed != 1 || job.Placements.Done != 0 {
		t.Errorf("got placements %+v", job.Placements)
	}
	l.Fails("CREATE UNIQUE INDEX CONCURRENTLY ON t (k, n)", "shard 2 of public.t", "23505")
	l.Prepare("CREATE TABLE local AS SELECT 1 AS a FROM generate_series(1, 2)")
	l.Fails("CREATE UNIQUE INDEX CONCURRENTLY ON local (a)", "23505")

	// The coordinator rejects the second statement, so no worker may hear of the first.
	holder := worker.Session()
	holder.Exec("BEGIN; LOCK " + shard)
	lab.WantTexts(t, "a rejected statement", l.Await(l.StartChange("ALTER TABLE t ADD c int;\nALTER TABLE local ADD c nosuchtype"), jobs.Failed).Error, "Line 2, column 25")
	holder.Exec("ROLLBACK")
}

func TestBackfillsRunInsideTheStep(t *testing.T) {
	l := lab.New(t, rig.Options{})
	for _, sql := range []string{
		"BEGIN; ALTER TABLE t ADD c int; UPDATE t SET c = n; ALTER TABLE t ALTER c SET NOT NULL; COMMIT;",
		"ALTER TABLE u ADD c int, ADD any_at timestamptz; UPDATE u SET c = t.c, any_at = now() FROM t WHERE t.k = u.k AND t.id = u.id",
		"ALTER TABLE u ADD d int DEFAULT 4; INSERT INTO u (k, id) SELECT k, id FROM t ON CONFLICT (k, id) DO UPDATE SET d = 5",
		"UPDATE u SET d = (SELECT count(*) FROM t WHERE t.k = u.k); DELETE FROM t WHERE EXISTS (SELECT FROM u WHERE u.k = t.k AND u.n = 7); CREATE INDEX ON u (d)",
	} {
		if job := l.Alike(sql); len(job.Progress.Steps) != 1 {
			t.Errorf("%s\ntook %d steps", sql, len(job.Progress.Steps))
		}
	}
	l.Owner.Want("1", "SELECT count(DISTINCT any_at) FROM u")
	l.Fails("ALTER TABLE t ADD e int; UPDATE t SET e = 1 / (id - 50)", "division by zero", "Nothing was changed")
	l.Alike(
		"ALTER TABLE t ADD e bigint; UPDATE t SET e = (SELECT sum(n) FROM u WHERE u.id < t.id); ALTER TABLE t ADD f int",
		"CREATE TEMP TABLE top AS SELECT max(n) AS n FROM u; UPDATE t SET f = 0; DO $$ BEGIN UPDATE t SET f = f + top.n FROM top; END $$",
	)
}

func TestReadersNeverSeeARewrittenShardEmpty(t *testing.T) {
	l := lab.New(t, rig.Options{})
	early := l.App.Session()
	early.Exec("BEGIN; SELECT count(*) FROM u")
	rounds, stop := repeat(t, func() {
		if rows, err := l.App.TryRows("SELECT count(*) FROM t"); err != nil || rows[0] != "100" {
			t.Errorf("a reader got %v, %v", rows, err)
		}
	})
	l.Alike("ALTER TABLE t ALTER v TYPE int USING v::int", "ALTER TABLE t ALTER n TYPE bigint")
	stop()
	if rounds.Load() == 0 {
		t.Error("no reader ran")
	}
	if rows, err := early.TryRows("SELECT count(*) FROM t"); !pgerr.HasCode(err, pgerrcode.SerializationFailure) {
		t.Errorf("a snapshot from before the rewrite got %v, %v", rows, err)
	}
}

func TestAChangeGivesWayToTheApplication(t *testing.T) {
	l := lab.New(t, rig.Options{})
	worker, shard := l.ShardOf("t", 1)
	idle := worker.Session()
	pid := idle.Int("SELECT pg_backend_pid()")
	idle.Exec("BEGIN; SELECT FROM " + shard)
	rounds, stop := repeat(t, func() {
		if err := l.App.Try("UPDATE t SET n = n WHERE id = 3"); err != nil {
			t.Errorf("a writer got %v", err)
		}
	})
	id := l.StartChange("ALTER TABLE t ADD c int", "lock_timeout", "100ms")
	for range 2 {
		attempt := l.Until(id, "it names the blocker", rig.BlockedBy(pid)).Progress.Attempt
		l.Until(id, "it tries again", func(job jobs.Job) bool { return job.Progress.Attempt > attempt })
		before := rounds.Load()
		rig.Eventually(t, "the writer goes on", func() bool { return rounds.Load() > before+1 })
	}
	impatient := l.StartChange("ALTER TABLE u ADD c int; ALTER TABLE t ADD d int", "lock_timeout", "300ms", "retry_for", "0s")
	if state := l.Job(impatient).State; state != jobs.Queued {
		t.Errorf("a second change of the table is %s", state)
	}
	l.Ask(id, jobs.Cancel)
	l.Await(id, jobs.Canceled)
	lab.WantTexts(t, "giving up", l.Await(impatient, jobs.Failed).Error, "gave up", fmt.Sprint("process ", pid), "Nothing was changed")

	l.Ask(id, jobs.Resume)
	l.Until(id, "it waits again", rig.BlockedBy(pid))
	idle.Exec("COMMIT")
	l.Await(id, jobs.Succeeded)
	stop()
	l.Twin.Exec("ALTER TABLE t ADD c int")
	l.Compare("the blocker has gone")

	// The application goes from u to t, and the script from t to u.
	app := l.App.Session()
	pid = app.Int("SELECT pg_backend_pid()")
	app.Exec("BEGIN; UPDATE u SET n = 0")
	id = l.StartChange("ALTER TABLE t ADD d int; ALTER TABLE u ADD d int", "lock_timeout", "10m")
	l.Until(id, "it waits for the application", rig.BlockedBy(pid))
	app.Exec("UPDATE t SET n = 0; COMMIT")
	l.Await(id, jobs.Succeeded)
	l.Twin.Exec("UPDATE u SET n = 0; UPDATE t SET n = 0; ALTER TABLE t ADD d int; ALTER TABLE u ADD d int")
	l.Compare("a deadlock")
}

func TestCancelStopsTheWorkersAndLeavesNothing(t *testing.T) {
	l := lab.New(t, rig.Options{})
	const sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
	l.Alike("CREATE FUNCTION slow(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN 1; END'")
	for _, sql := range []string{"ALTER TABLE u ADD c int; ALTER TABLE t ADD CHECK (slow(n) > 0)", "CREATE INDEX CONCURRENTLY ON t (slow(n))"} {
		id := l.StartChange(sql)
		rig.Eventually(t, "the workers are busy", func() bool { return l.OnWorkers(sleeping) >= len(l.Workers) })
		l.Ask(id, jobs.Cancel)
		l.Await(id, jobs.Canceled)
		if n := l.OnWorkers(sleeping); n > 0 {
			t.Errorf("%s\nstill runs in %d sessions", sql, n)
		}
		l.Compare("canceling " + sql)
		l.NoLeftovers()
	}
}

func TestAStoppedScriptResumesAfterItsCommittedSteps(t *testing.T) {
	l := lab.New(t, rig.Options{})
	const first = "SET search_path = nowhere, public; SET timezone = 'Asia/Tokyo'; ALTER TABLE t ADD c int; UPDATE t SET n = n + 1; COMMIT;"
	const rest = "ALTER TABLE t ALTER c SET NOT NULL, ADD at timestamptz DEFAULT '2020-01-01 00:00'"
	id := l.StartChange(first + rest)
	job := l.Await(id, jobs.Failed)
	lab.WantTexts(t, "a failed second step", job.Error, "23502", "Step 1 is committed")
	if steps := job.Progress.Steps; len(steps) != 2 || !steps[0].Committed || steps[1].Committed {
		t.Errorf("got steps %+v", steps)
	}
	l.Owner.Exec("UPDATE t SET c = 1")

	// The console also stops between the decision and the commits.
	trap := l.Trap(fault.AfterDecision)
	l.Ask(id, jobs.Resume)
	trap.Wait()
	l.StopConsole()
	l.StartConsole()
	l.Await(id, jobs.Succeeded)
	if err := l.OnTwin(first + "UPDATE t SET c = 1;" + rest); err != nil {
		t.Fatal(err)
	}
	l.Compare("resuming")
	l.NoLeftovers()
}

func TestConcurrentBuildsOutwaitSnapshotsAndCrashes(t *testing.T) {
	l := lab.New(t, rig.Options{})
	const sql = "CREATE INDEX CONCURRENTLY IF NOT EXISTS i ON t (n)"
	const valid = "SELECT indexrelid FROM pg_index WHERE indexrelid::regclass::text LIKE '%.i' AND indisvalid ORDER BY 1"
	done, held := l.Workers[0], l.Workers[1]
	snapshot := held.As(rig.ConsoleRole).Session()
	snapshot.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	id := l.StartChange(sql, "lock_timeout", "200ms", "lanes", "1")
	l.Until(id, "it has waited five lock timeouts, and one worker is done", func(job jobs.Job) bool {
		return len(job.Progress.Waits) > 0 && job.Progress.Waits[0].Seconds > 1 && job.Placements.Done == lab.Shards/2
	})
	l.Prepare("UPDATE t SET n = n + 1")
	built := done.Text(valid)

	l.StopConsole()
	held.Want("1", "SELECT count(*) FROM pg_index WHERE NOT indisvalid")
	snapshot.Exec("COMMIT")
	l.StartConsole()
	l.Await(id, jobs.Succeeded)
	done.Want(built, valid)
	l.Twin.Exec(sql)
	l.Compare("resuming a build")
	l.Alike(sql)
	done.Want(built, valid)
}

func TestConcurrentBuildsDropNoIndexThatWasThereBefore(t *testing.T) {
	l := lab.New(t, rig.Options{})
	worker, shard := l.ShardOf("u", 2)
	worker.Exec("CREATE INDEX other ON " + shard + " (v); CREATE UNIQUE INDEX same ON " + shard + " (k, n)")
	for _, name := range []string{"broken", "u_pkey_ccnew"} {
		if worker.Try("CREATE UNIQUE INDEX CONCURRENTLY "+name+" ON "+shard+" (k)") == nil {
			t.Fatal("the index is valid")
		}
	}
	const handMade = "SELECT string_agg(indexrelid::text, ' ' ORDER BY indexrelid) FROM pg_index WHERE indrelid = $1::regclass AND NOT indisprimary"
	before := worker.Text(handMade, shard)
	for _, sql := range []string{"CREATE INDEX CONCURRENTLY other ON u (n)", "CREATE UNIQUE INDEX CONCURRENTLY broken ON u (k)"} {
		job := l.Await(l.StartChange(sql), jobs.Failed)
		if lab.WantTexts(t, sql, job.Error, worker.Name, "/drift", "Nothing was changed"); job.Placements.Done > 0 {
			t.Errorf("%s\nwas built on %d placements", sql, job.Placements.Done)
		}
	}
	l.Change("REINDEX INDEX CONCURRENTLY u_pkey")
	l.Change("CREATE INDEX CONCURRENTLY ON u (id); DROP INDEX CONCURRENTLY u_id_idx")

	// A build that finds its index on one shard is cut off, and fails on another once it has been resumed.
	trap := l.Trap(fault.AfterShardIndex)
	last, bad := l.ShardOf("u", 3)
	last.Exec("UPDATE " + bad + " SET n = 0")
	snapshot := last.As(rig.ConsoleRole).Session()
	snapshot.Exec("BEGIN; LOCK " + bad + " IN SHARE MODE")
	id := l.StartChange("CREATE UNIQUE INDEX CONCURRENTLY same ON u (k, n)")
	trap.Wait()
	l.StopConsole()
	snapshot.Exec("COMMIT")
	l.StartConsole()
	lab.WantTexts(t, "a resumed build", l.Await(id, jobs.Failed).Error, "23505")
	worker.Want(before, handMade, shard)
	if left := l.OnWorkers("SELECT count(*) FROM pg_class WHERE relname IN ('same', 'u_id_idx')"); left != 1 {
		t.Errorf("%d indexes of the jobs' names are left", left)
	}
}

func TestChangesQueueOnlyBehindTheirOwnTables(t *testing.T) {
	l := lab.New(t, rig.Options{})
	l.Prepare("CREATE TABLE moving (k bigint, n int); INSERT INTO moving SELECT k, n FROM t")
	distribution := l.Post("/distributions", url.Values{
		"table": {"moving"}, "key": {"k"}, "shards": {"2"}, "cutover": {"manual"}, "open_links": {"off"}, "accept": {verdict.AcceptAll},
	}).Started()
	l.Await(distribution, jobs.Waiting)

	const sql = "ALTER TABLE moving ADD c int; UPDATE moving SET c = n"
	queued := l.StartChange(sql)
	const unrelated = "CREATE TYPE e AS ENUM ('a'); ALTER TABLE t ADD s e"
	l.Change(unrelated)
	if state := l.Job(queued).State; state != jobs.Queued {
		t.Errorf("the change of a table on its way is %s", state)
	}
	l.Ask(distribution, jobs.CutOver)
	l.Await(queued, jobs.Succeeded)
	l.Twin.Exec(sql + ";" + unrelated)
	l.Compare("a change that waited for a distribution")
}
