//go:build full

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// keys is the largest value that a script's variable i takes.
func keys() int { return sized(100_000, 100) }

// pgbench starts pgbench on scripts, and returns a wait that gives each transaction's latency.
// Under a rate, that counts from when the transaction was due.
func pgbench(t *testing.T, url string, options []string, scripts ...string) (wait func() []time.Duration) {
	t.Helper()
	dir := t.TempDir()
	args := append([]string{"-n", "--log", "--log-prefix", filepath.Join(dir, "log")}, options...)
	for i, script := range scripts {
		file := filepath.Join(dir, strconv.Itoa(i))
		if err := os.WriteFile(file, fmt.Appendf(nil, "\\set i random(1, %d)\n%s\n", keys(), script), 0o600); err != nil {
			t.Fatal(err)
		}
		args = append(args, "-f", file)
	}
	var output strings.Builder
	cmd := exec.CommandContext(t.Context(), rig.Program("pgbench"), append(args, url)...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return func() (latencies []time.Duration) {
		if err := cmd.Wait(); err != nil {
			t.Fatalf("pgbench: %v\n%s", err, &output)
		}
		log, err := os.ReadFile(filepath.Join(dir, fmt.Sprintf("log.%d", cmd.Process.Pid)))
		for line := range strings.Lines(string(log)) {
			var client, number, micros int64
			if _, err = fmt.Sscan(line, &client, &number, &micros); err != nil {
				break
			}
			latencies = append(latencies, time.Duration(micros)*time.Microsecond)
		}
		if err != nil {
			t.Fatal(err)
		}
		return latencies
	}
}

func TestCatchUp(t *testing.T) {
	c := newCluster(t, rig.Options{})
	const clients, rounds = 8, 3
	each := sized(10_000, 20)
	// Beyond the keys that are updated, each client has rows of its own to delete in each round.
	c.Owner.Exec(fmt.Sprintf("CREATE TABLE t (x int, id bigserial, n int, PRIMARY KEY (x, id)); INSERT INTO t (x) SELECT generate_series(1, %d)", keys()+rounds*clients*each))
	id := c.Start("/distributions", "table", "t", "key", "x", "cutover", "manual")
	c.Await(id, jobs.Waiting)
	written := 0
	write := func() (took time.Duration) {
		c.Ask(id, jobs.Pause)
		c.Coordinator.Until("SELECT NOT active FROM pg_replication_slots")
		remove := fmt.Sprintf("\\set n :n + 1\n\\set d %d + :client_id * %d + :n\nDELETE FROM t WHERE x = :d AND id = :d", keys()+written, each)
		for _, latency := range pgbench(t, c.Owner.URL, []string{"-c", strconv.Itoa(clients), "-t", strconv.Itoa(each), "-D", "n=0"},
			"INSERT INTO t (x) VALUES (:i)", "UPDATE t SET n = :i WHERE x = :i AND id = :i", remove)() {
			took += latency / clients
			written++
		}
		return took
	}
	catchUp := func() time.Duration {
		end := c.Coordinator.Text("SELECT pg_current_wal_flush_lsn()")
		return timed(func() {
			c.Ask(id, jobs.Resume)
			c.Coordinator.Until("SELECT confirmed_flush_lsn >= $1::pg_lsn FROM pg_replication_slots", end)
		})
	}
	times := medians(rounds, write, catchUp)
	c.Until(id, "one replayed change for each transaction", func(job jobs.Job) bool { return job.Progress.Lag.Changes >= int64(written) })
	report(t, "Catch up on a backlog of single-row transactions", times[1], times[0])
}

func TestCutoverLatency(t *testing.T) {
	c := newCluster(t, rig.Options{})
	const create = "CREATE TABLE t (x int, y int, z bigserial); INSERT INTO t (x) VALUES (0)"
	// worst returns the worst latency of clients that are well under way when the switch comes.
	worst := func(doSwitch func()) time.Duration {
		seconds, began := sized(16, 1), time.Now()
		wait := pgbench(t, c.Owner.URL, []string{"-c", sized("40", "2"), "-R", sized("1000", "100"), "-T", strconv.Itoa(seconds)}, "INSERT INTO t (x, y) VALUES (:i, :i)")
		c.Owner.Until("SELECT count(*) > $1 FROM t", sized(2000, 5))
		doSwitch()
		if left := float64(seconds) - time.Since(began).Seconds(); *full && left < 2 {
			t.Errorf("the clients had only %.1f s left after the switch", left)
		}
		latencies := wait()
		// The first transactions wait for all clients to connect.
		return slices.Max(latencies[min(sized(1500, 0), len(latencies)-1):])
	}
	var held []time.Duration
	ours := func() time.Duration {
		c.Owner.Exec(create)
		id := c.Start("/distributions", "table", "t", "key", "x", "cutover", "manual")
		c.Await(id, jobs.Waiting)
		return worst(func() {
			c.Ask(id, jobs.CutOver)
			held = append(held, time.Duration(c.Await(id, jobs.Succeeded).Progress.HeldMillis*float64(time.Millisecond)))
		})
	}
	// The baseline borrows the router that ours has just made.
	rename := func() time.Duration {
		defer c.Change("DROP TABLE t")
		c.Owner.Exec("ALTER TABLE t RENAME TO ready; " + create)
		defer c.Owner.Exec("DROP TABLE old")
		return worst(func() { c.Owner.Exec("ALTER TABLE t RENAME TO old; ALTER TABLE ready RENAME TO t") })
	}
	times := medians(3, ours, rename)
	report(t, "Worst client latency around a cutover", times[0], times[1])
	printRow("| The cutover under 40 clients holds its locks for | %s |", millis(median(held)))
}

func TestPointQueries(t *testing.T) {
	c := newCluster(t, rig.Options{})
	for _, table := range []string{"t", "plain"} {
		c.Owner.Exec(fmt.Sprintf("CREATE TABLE %s (x int, y int); CREATE INDEX ON %[1]s (x); INSERT INTO %[1]s SELECT generate_series(1, %d)", table, keys()))
	}
	c.Distribute("t", "x", sized(32, 3))
	shard := c.Placements("t")[0]
	key := shard.Text("SELECT min(x) FROM " + shard.Table)
	for _, query := range []struct{ name, sql string }{{"Point read", "SELECT * FROM %s WHERE x = %s"}, {"Insert", "INSERT INTO %s VALUES (%s)"}} {
		latency := func(url, table string) trial {
			return func() time.Duration {
				return median(pgbench(t, url, []string{"-t", sized("2000", "3")}, fmt.Sprintf(query.sql, table, key))())
			}
		}
		times := medians(3, latency(c.Owner.URL, "plain"), latency(c.Owner.URL, "t"), latency(shard.ConsoleURL(), shard.Table))
		printRow("| %s: a plain table, through the router, straight to the shard | %s, %s, %s |", query.name, times[0], times[1], times[2])
	}
}
