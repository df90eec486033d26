package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

const benchRows = 200_000

// startInserts has 40 pgbench clients insert benchRows rows, with no retry, and returns a wait for their end.
func startInserts(t *testing.T, url string) (wait func()) {
	t.Helper()
	script := filepath.Join(t.TempDir(), "insert.sql")
	const insert = "\\set x random(1, 1000000)\n\\set y random(1, 1000000)\nINSERT INTO test (x, y) VALUES (:x, :y);\n"
	if err := os.WriteFile(script, []byte(insert), 0o600); err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	cmd := exec.CommandContext(t.Context(), rig.Program("pgbench"), "-n", "-c", "40", "-j", "2", "-t", fmt.Sprint(benchRows/40), "-f", script, url)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return func() {
		t.Helper()
		if err := cmd.Wait(); err != nil || !strings.Contains(output.String(), fmt.Sprintf("processed: %d/%[1]d", benchRows)) {
			t.Fatalf("pgbench: %v\n%s", err, &output)
		}
	}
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
	wait := startInserts(t, c.App.URL)
	c.Owner.Until("SELECT last_value > 50000 FROM test_z_seq")
	job := c.Distribute("test", "x", 32)
	wait()
	if job.Placements != (jobs.Tally{Total: 32, Done: 32}) || job.Progress.Lag.Changes == 0 || job.Progress.HeldMillis == 0 {
		t.Errorf("placements %+v, lag %+v, held %v ms", job.Placements, job.Progress.Lag, job.Progress.HeldMillis)
	}
	t.Logf("writes were held for %.1f ms", job.Progress.HeldMillis)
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
