package distribution

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

const benchRows = 200_000

// inserts is 40 pgbench clients that insert benchRows rows, with no retry.
type inserts struct {
	t      *testing.T
	cmd    *exec.Cmd
	output strings.Builder
}

func startInserts(t *testing.T, url string) *inserts {
	t.Helper()
	script := filepath.Join(t.TempDir(), "insert.sql")
	const insert = "\\set x random(1, 1000000)\n\\set y random(1, 1000000)\nINSERT INTO test (x, y) VALUES (:x, :y);\n"
	if err := os.WriteFile(script, []byte(insert), 0o600); err != nil {
		t.Fatal(err)
	}
	in := &inserts{t: t, cmd: exec.CommandContext(t.Context(), rig.Program("pgbench"), "-n", "-c", "40", "-j", "2", "-t", fmt.Sprint(benchRows/40), "-f", script, url)}
	in.cmd.Stdout, in.cmd.Stderr = &in.output, &in.output
	if err := in.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return in
}

func (in *inserts) signal(s syscall.Signal) {
	in.t.Helper()
	if err := in.cmd.Process.Signal(s); err != nil {
		in.t.Fatal(err)
	}
}

// throughCutover returns once the job and the inserts have ended. The trap is set after the cutover's lock.
// However fast the clients are, a quarter of their rows is kept for them to queue behind that lock with.
func (in *inserts) throughCutover(c *rig.Cluster, id int64, cutover *rig.Trap, clients *rig.Node) jobs.Job {
	in.t.Helper()
	// Step by step, so that only clients that stall exhaust the patience, and not a slow machine.
	const step = benchRows / 20
	for rows := step; rows <= benchRows*3/4; rows += step {
		rig.Eventually(in.t, "the cutover, or more rows", func() bool {
			return cutover.Reached() || c.Coordinator.Int("SELECT last_value FROM test_z_seq") > rows
		})
	}
	in.signal(syscall.SIGSTOP)
	cutover.Wait()
	in.signal(syscall.SIGCONT)
	clients.Until("SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name = 'pgbench' AND wait_event_type = 'Lock'")
	cutover.Release()
	job := c.Await(id, jobs.Succeeded)
	if err := in.cmd.Wait(); err != nil || !strings.Contains(in.output.String(), fmt.Sprintf("processed: %d/%[1]d", benchRows)) {
		in.t.Fatalf("pgbench: %v\n%s", err, &in.output)
	}
	return job
}

func createBenchTable(c *rig.Cluster) {
	c.Owner.Exec("CREATE TABLE test (x int, y int, z bigserial); GRANT ALL ON test, test_z_seq TO app")
}

// wantAllInserts checks that every row is there once, and that some came after the cutover.
func wantAllInserts(c *rig.Cluster) {
	c.App.Want(fmt.Sprintf("%d|%[1]d", benchRows), "SELECT count(*), count(DISTINCT z) FROM test")
	c.OnRightShards("test", "x")
	old := c.Coordinator.Text("SELECT old_table FROM shardhelm.tables")
	c.Coordinator.Want("t", fmt.Sprintf("SELECT count(*) < %d FROM %s", benchRows, old))
	c.Tidy()
}

func TestDistributeUnderPgbenchThenChangeSchema(t *testing.T) {
	c := rig.New(t, rig.Options{Workers: 3})
	createBenchTable(c)
	load, cutover := startInserts(t, c.App.URL), c.Trap(fault.AfterCutoverLock)
	c.Owner.Until("SELECT last_value > 50000 FROM test_z_seq")
	job := load.throughCutover(c, c.Start("/distributions", "table", "test", "key", "x", "shards", "32"), cutover, c.Coordinator)
	if job.Placements != (jobs.Tally{Total: 32, Done: 32}) || job.Progress.Lag.Changes == 0 || job.Progress.HeldMillis == 0 {
		t.Errorf("placements %+v, lag %+v, held %v ms", job.Placements, job.Progress.Lag, job.Progress.HeldMillis)
	}
	wantAllInserts(c)

	c.Change("ALTER TABLE test ADD COLUMN c int")
	c.Change("CREATE INDEX ON test (y)")
	c.App.Exec("INSERT INTO test (x) VALUES (7)")
	failed := c.Await(c.Start("/changes", "sql", "ALTER TABLE test ALTER y SET NOT NULL"), jobs.Failed)
	if !strings.Contains(failed.Error, "shard") {
		t.Errorf("the error names no shard: %s", failed.Error)
	}
	for _, p := range c.Placements("test") {
		p.Want("1|1|f", fmt.Sprintf(`SELECT (SELECT count(*) FROM pg_attribute WHERE attrelid = '%[1]s'::regclass AND attname = 'c'),
			(SELECT count(*) FROM pg_index WHERE indrelid = '%[1]s'::regclass AND indisvalid),
			(SELECT attnotnull FROM pg_attribute WHERE attrelid = '%[1]s'::regclass AND attname = 'y')`, p.Table))
	}
	c.NoLeftovers()
}
