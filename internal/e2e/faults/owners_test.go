package faults

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

const (
	addColumn  = "ALTER TABLE t ADD c int"
	hasColumn  = "SELECT count(*) = 1 FROM pg_attribute WHERE attrelid = $1::regclass AND attname = 'c'"
	shardFiles = "SELECT array_agg(relfilenode ORDER BY oid) FROM pg_class WHERE relname = 't'"
)

func startAt(c *rig.Cluster, point fault.Point, path string, form ...string) (int64, *rig.Trap) {
	trap := c.Trap(point)
	job := c.Start(path, form...)
	trap.Wait()
	return job, trap
}

func TestAFrozenOwnerIsReplacedAndCanDoNoHarm(t *testing.T) {
	t.Parallel()
	for _, point := range rig.Variants(fault.AfterPrepare, fault.DuringCopy, fault.AfterDrain) {
		t.Run(string(point), func(t *testing.T) {
			t.Parallel()
			c, load := setUp(t, false, 1)
			job, trap := startAt(c, point, "/distributions", "table", "t", "key", "k", "shards", "4")
			frozen := c.Console
			c.Console = c.NewConsole()
			frozen.Command.Signal(syscall.SIGSTOP)
			trap.Release()
			c.Await(job, jobs.Succeeded)
			frozen.Command.Signal(syscall.SIGCONT)
			frozen.Await(job, jobs.Succeeded)
			load.Await(20)
			frozen.StopConsole()
			load.Stop()
			c.EqualTwins("t")
			c.Tidy()
		})
	}
}

func TestRecoveryLeavesLiveAndForeignTransactionsAlone(t *testing.T) {
	t.Parallel()
	c, _ := setUp(t, true, 2)
	const strangers = "app:1\nshardhelm:other:1:1:1.1:0"
	for gid := range strings.SplitSeq(strangers, "\n") {
		c.Workers[0].As(rig.ConsoleRole).Session().Exec("BEGIN; PREPARE TRANSACTION '" + gid + "'")
	}
	recoverOnce := func() {
		command := rig.Launch(t.Context(), t, nil, "recover", "--coordinator", c.Coordinator.URLFor(rig.ConsoleRole))
		if status := command.Wait(); status != 0 {
			t.Fatalf("recover ended with status %d", status)
		}
	}
	const ours = "SELECT count(*) FROM pg_prepared_xacts"
	job, trap := startAt(c, fault.AfterPrepare, "/changes", "sql", addColumn)
	recoverOnce()
	c.Workers[1].Want("1", ours)

	// Without a console, the command finishes what was decided.
	decided := c.Trap(fault.AfterDecision)
	trap.Release()
	decided.Wait()
	c.KillConsole()
	recoverOnce()
	c.Coordinator.Want("0", ours)
	c.Workers[0].Want(strangers, "SELECT gid FROM pg_prepared_xacts ORDER BY 1")
	c.StartConsole()
	c.Await(job, jobs.Succeeded)
	everywhere(hasColumn)(c, true)
}

func TestAWorkerThatStopsAfterTheDecisionIsPending(t *testing.T) {
	t.Parallel()
	c, _ := setUp(t, true, 3)
	job, trap := startAt(c, fault.AfterDecision, "/changes", "sql", addColumn)
	c.Workers[1].Server.Stop()
	trap.Release()
	c.Until(job, "the worker is named", func(job jobs.Job) bool {
		return strings.Contains(job.Progress.Activity, "committed, 1 worker pending: worker-2")
	})
	c.Coordinator.Want("t", hasColumn, "t")
	rig.Eventually(t, "the overview counts the commit", func() bool {
		return strings.Contains(c.Get("/").Body, "worker-2 has prepared transactions in doubt (1)")
	})
	c.Workers[1].Restart()
	c.Await(job, jobs.Succeeded)
	everywhere(hasColumn)(c, true)
}

func TestSIGTERMSettlesACommitInFlight(t *testing.T) {
	t.Parallel()
	c, _ := setUp(t, true, 4)
	for i, point := range []fault.Point{fault.AfterPrepare, fault.AfterDecision} {
		job, trap := startAt(c, point, "/changes", "sql", fmt.Sprintf("ALTER TABLE t ADD c%d int", i))
		c.Command.Signal(syscall.SIGTERM)
		trap.Release()
		if status := c.Command.Wait(); status != 0 {
			t.Errorf("the console ended with status %d", status)
		}
		c.NoLeftovers()
		c.StartConsole()
		c.Await(job, jobs.Succeeded)
	}
}

func TestAFinishedCopyIsNeverRepeated(t *testing.T) {
	t.Parallel()
	c, load := setUp(t, false, 5)
	job, _ := startAt(c, fault.AfterCopy, "/distributions", "table", "t", "key", "k", "shards", "4", "cutover", "manual")
	files := c.Workers[0].Text(shardFiles)
	c.KillConsole()
	c.StartConsole()
	c.Await(job, jobs.Waiting)

	c.Workers[0].Server.Stop()
	c.Until(job, "the wait shows", func(job jobs.Job) bool { return strings.Contains(job.Progress.Lag.Interrupted, "worker-1") })
	c.StopConsole()
	c.Workers[0].Restart()
	c.StartConsole()
	c.Ask(job, jobs.CutOver)
	c.Await(job, jobs.Succeeded)
	c.Workers[0].Want(files, shardFiles)
	load.Stop()
	c.EqualTwins("t")
}

func TestACommitThatOutlivesItsConsoleIsNotDoubled(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Process: true})
	c.Owner.Exec("CREATE TABLE t (k int); INSERT INTO t VALUES (0)")
	job := c.Start("/distributions", "table", "t", "key", "k", "shards", "1", "cutover", "manual")
	c.Await(job, jobs.Waiting)
	// The worker's commit waits for a standby that does not exist, after it has been written.
	worker := c.Workers[0]
	setStandby := func(name string) {
		worker.Exec("ALTER SYSTEM SET synchronous_standby_names = '" + name + "'")
		worker.Exec("SELECT pg_reload_conf()")
	}
	setStandby("absent")
	rig.Eventually(t, "a commit waits", func() bool {
		c.Owner.Exec("INSERT INTO t SELECT max(k) + 1 FROM t")
		return worker.Int("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") > 0
	})
	c.KillConsole()
	setStandby("")
	c.StartConsole()
	want := c.Owner.Text("SELECT count(*), sum(k) FROM t")
	c.Ask(job, jobs.CutOver)
	c.Await(job, jobs.Succeeded)
	c.Owner.Want(want, "SELECT count(*), sum(k) FROM t")
}

func TestALostSlotOrAFullDiskFailsTheJobCleanly(t *testing.T) {
	t.Parallel()
	c, load := setUp(t, false, 6)
	before := c.TakeInventory()
	for want, harm := range map[string]func(){
		"slot": func() { c.Coordinator.Exec("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots") },
		// The error that a full disk gives, raised by the write that would meet it.
		"53100": func() {
			shard := c.Workers[0].Text("SELECT oid::regclass FROM pg_class WHERE relname = 't' LIMIT 1")
			c.Workers[0].Exec(`CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
				CREATE TRIGGER full_disk BEFORE INSERT ON ` + shard + " EXECUTE FUNCTION full_disk()")
		},
	} {
		job, trap := startAt(c, fault.AfterSlotCreated, "/distributions", "table", "t", "key", "k", "shards", "4")
		c.Coordinator.Until("SELECT NOT active FROM pg_replication_slots")
		harm()
		trap.Release()
		if failed := c.Await(job, jobs.Failed); !strings.Contains(failed.Error, want) {
			t.Errorf("the error lacks %q: %s", want, failed.Error)
		}
		c.Workers[0].Exec("DROP FUNCTION IF EXISTS full_disk")
		before.Unchanged()
	}
	load.Stop()
	c.EqualTwins("t")
}
