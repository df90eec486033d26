//go:build full

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestManyColumns(t *testing.T) {
	c := newCluster(t, rig.Options{})
	distribute := func(count int) trial {
		columns := make([]string, count)
		for i := range columns {
			columns[i] = fmt.Sprintf("c%d int DEFAULT %[1]d", i)
		}
		return func() time.Duration {
			c.Owner.Exec("CREATE TABLE t (" + strings.Join(columns, ", ") + "); INSERT INTO t (c0) SELECT generate_series(1, 100)")
			defer c.Change("DROP TABLE t")
			_, took := submit(c, "/distributions", "table", "t", "key", "c0", "shards", sized("32", "3"))
			return took
		}
	}
	times := medians(3, distribute(sized(150, 2)), distribute(sized(1500, 20)))
	printRow("| Distribute a table of 150 columns with defaults, and one of 1,500 | %s, %s |", millis(times[0]), millis(times[1]))
}

func TestFrozenWorker(t *testing.T) {
	c := newCluster(t, rig.Options{})
	fill(c, narrow, 100)
	c.Distribute("t", "x", 3)
	shards := c.Placements("t")
	healthy, frozen := shards[0], shards[1]
	key := healthy.Text("SELECT min(x) FROM " + healthy.Table)
	read := func() time.Duration {
		// This lock keeps the change open, with the router locked, until the worker has been stopped.
		holder := frozen.Session()
		holder.Exec("BEGIN; LOCK " + frozen.Table)
		job := c.Start("/changes", "sql", fmt.Sprintf(addColumn, "t"), "lock_timeout", "1h")
		c.Until(job, "it waits on the worker", func(job jobs.Job) bool { return len(job.Progress.Waits) > 0 })
		thaw := frozen.Freeze()
		took := timed(func() { c.Owner.Want("1", "SELECT count(*) FROM t WHERE x = "+key) })
		thaw()
		holder.Exec("COMMIT")
		c.Await(job, jobs.Succeeded)
		c.Change(fmt.Sprintf(dropColumn, "t"))
		return took
	}
	printRow("| A read of a healthy shard waits, when another worker freezes during a change | %s |", millis(medians(5, read)[0]))
}
