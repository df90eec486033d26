//go:build full

package distribution

import (
	"fmt"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

const memoryLimit = 256 << 20

func TestHugeTransactionUnderHostileTimeouts(t *testing.T) {
	const rows = 1_000_000
	c := rig.New(t, rig.Options{Program: rig.Build(t), CoordinatorSettings: localpg.Settings{"wal_sender_timeout": "2s"}})
	owner := c.Owner.Session()
	owner.Exec(fmt.Sprintf("CREATE TABLE t (k bigint, id bigint, v text, n int, PRIMARY KEY (k, id)); "+
		"INSERT INTO t SELECT i, i, repeat(md5(i::text), 6), 0 FROM generate_series(1, %d) i", rows))
	for _, node := range c.Nodes() {
		node.Exec("ALTER ROLE console SET statement_timeout = '1s'; ALTER ROLE console SET idle_in_transaction_session_timeout = '1s'")
	}
	id := c.StartStreaming("table", "t", "key", "k")
	owner.Exec("UPDATE t SET n = 1")
	c.CutOver(id)
	owner.Want(fmt.Sprint(rows), "SELECT sum(n) FROM t")
	if peak := c.Command.PeakMemory(); peak > memoryLimit {
		t.Errorf("the console took %d MB", peak>>20)
	}
}

func TestCatchingUpLeavesACutoverItsRetries(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec("CREATE TABLE t (k bigint PRIMARY KEY)")
	id := c.StartStreaming("table", "t", "key", "k", "retry_for", "10s")
	replay, reader := c.Trap(fault.AfterApply), c.Owner.Session()
	c.Owner.Exec("INSERT INTO t VALUES (1)")
	replay.Wait()
	reader.Exec("BEGIN; LOCK t IN ACCESS SHARE MODE")

	// The backlog outlasts retry_for, and only then does the first attempt meet the reader.
	c.Ask(id, jobs.CutOver)
	c.Coordinator.Until("SELECT now() > $1::timestamptz + interval '11 seconds'", c.Coordinator.Text("SELECT now()"))
	replay.Release()
	c.Until(id, "a second attempt", func(job jobs.Job) bool { return job.Progress.Attempt >= 2 })
	reader.Exec("COMMIT")
	c.Await(id, jobs.Succeeded)
	c.Owner.Want("1", "SELECT k FROM t")
}
