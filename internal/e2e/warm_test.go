package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestConnectionsKeptWarmAreRoomForTheNextJob(t *testing.T) {
	l := newLab(t, rig.Options{Workers: 1})
	worker := l.Workers[0]
	const spares = "SELECT pid FROM pg_stat_activity WHERE application_name = 'shardhelm spare' ORDER BY pid"
	l.alike("CREATE INDEX ON t (n)")
	kept := worker.Rows(spares)
	if len(kept) != labShards {
		t.Fatalf("the worker has spare connections %v", kept)
	}

	// The role may open no more.
	role := worker.Text("SELECT DISTINCT usename FROM pg_stat_activity WHERE application_name = 'shardhelm spare'")
	worker.Exec(fmt.Sprintf("ALTER ROLE %s CONNECTION LIMIT %d", role, worker.Int("SELECT count(*) FROM pg_stat_activity WHERE usename = $1", role)))
	l.alike("CREATE INDEX ON t (v)")
	if used := worker.Rows(spares); !slices.Equal(used, kept) {
		t.Errorf("the spare connections were %v, and are %v", kept, used)
	}
}

func TestWarmingLanesHoldsNoShardAndWaitsForNone(t *testing.T) {
	l := emptyLab(t, rig.Options{Workers: 1})
	l.prepare(labTables)
	l.distribute(100, "t")
	worker, shard := l.shardOf("t", 50)
	const warmed = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE state = 'idle' AND query LIKE '%pg_relation_is_updatable%')"

	// While a reader holds up the router, the lane has nothing else to do.
	reader, holder := l.App.Session(), worker.Session()
	reader.Exec("BEGIN; LOCK ONLY t IN ACCESS SHARE MODE")
	pid := holder.Int("SELECT pg_backend_pid()")
	holder.Exec("BEGIN; LOCK " + shard)
	id := l.start("ALTER TABLE t ADD c int", "lock_timeout", "10m")
	worker.Until(warmed)
	worker.Want("0", `SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'relation' AND state = 'idle' AND query LIKE '%pg_relation_is_updatable%'`)

	reader.Exec("COMMIT")
	l.Until(id, "it waits for the shard", blockedBy(pid))
	holder.Exec("COMMIT")
	l.Await(id, jobs.Succeeded)
	l.twin.Exec("ALTER TABLE t ADD c int")
	l.compare("a change on warmed lanes")
}
