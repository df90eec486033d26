//go:build full

package bench

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

var full = flag.Bool("full", false, "measure at full size")

func TestMain(m *testing.M) { rig.Main(m) }

// sized returns the first value in a real run.
func sized[T any](large, tiny T) T {
	if *full {
		return large
	}
	return tiny
}

// durable takes back what makes the tests' servers quick, and leaves room for 10,000 shards and for a run without checkpoints.
var durable = localpg.Settings{
	"fsync": "on", "shared_buffers": "128MB", "logical_decoding_work_mem": "64MB", "max_locks_per_transaction": "512", "max_wal_size": "16GB",
	"jit": "on",
}

// newCluster returns a coordinator and three workers. Routers are not analyzed, which would run into the next measurement.
func newCluster(t *testing.T, options rig.Options) *rig.Cluster {
	t.Helper()
	options.Workers, options.Flags = 3, []string{"--analyze-every", "0"}
	if *full {
		options.Program, options.CoordinatorSettings, options.WorkerSettings = rig.Build(t), durable, durable
	} else {
		options.Process = true
	}
	return rig.New(t, options)
}

// A trial does some work once, and returns how long the part that counts took.
type trial func() time.Duration

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// submit runs a job from submission to success.
func submit(c *rig.Cluster, path string, form ...string) (job jobs.Job, took time.Duration) {
	took = timed(func() { job = c.Await(c.Start(path, form...), jobs.Succeeded) })
	return job, took
}

// medians runs trials in turn, round after round.
func medians(rounds int, trials ...trial) []time.Duration {
	times := make([][]time.Duration, len(trials))
	for range sized(rounds, 1) {
		for i, run := range trials {
			times[i] = append(times[i], run())
		}
	}
	middle := make([]time.Duration, len(trials))
	for i := range times {
		middle[i] = median(times[i])
	}
	return middle
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func millis(d time.Duration) string { return fmt.Sprintf("%.0f ms", d.Seconds()*1000) }

// report prints one row of the results' table.
func report(t *testing.T, work string, ours, baseline time.Duration) {
	t.Helper()
	if ours <= 0 || baseline <= 0 {
		t.Errorf("%s was not measured: %s against %s", work, ours, baseline)
	}
	printRow("| %s | %s | %s | %.2f |", work, millis(ours), millis(baseline), ours.Seconds()/baseline.Seconds())
}

func printRow(format string, args ...any) {
	if *full {
		fmt.Printf(format+"\n", args...)
	}
}

func checkpoint(c *rig.Cluster) {
	for _, node := range c.Nodes() {
		node.Exec("CHECKPOINT")
	}
}
