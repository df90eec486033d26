//go:build full

package bench

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// shape is the columns of table t, and the values of row i.
type shape struct{ columns, values string }

var (
	narrow = shape{"x int, y int, z bigserial", "i, (random() * 1e9)::int"}
	wide   = shape{"x int, y text, z bigserial", "i, repeat(md5(i::text), 31)"}
)

func fill(c *rig.Cluster, s shape, rows int) {
	c.Owner.Exec(fmt.Sprintf("CREATE TABLE t (%s); INSERT INTO t SELECT %s FROM generate_series(1, %d) i", s.columns, s.values, rows))
	c.Owner.Exec("VACUUM (FREEZE, ANALYZE) t")
}

// restore makes t what it was before its distribution, without writing its rows again.
func restore(c *rig.Cluster) {
	old := c.Coordinator.Text("SELECT old_table FROM shardhelm.tables")
	c.Coordinator.Exec("UPDATE shardhelm.tables SET old_table = NULL")
	dropped := c.Change("DROP TABLE t")
	c.Coordinator.Exec("ALTER TABLE " + old + " SET SCHEMA public; DROP TRIGGER shardhelm_read_only ON t")
	c.Owner.Exec("CREATE SEQUENCE t_z_seq OWNED BY t.z; ALTER TABLE t ALTER z SET DEFAULT nextval('t_z_seq')")
	c.AwaitSizes(dropped)
}

// pipeCopy is the baseline of a distribution: binary COPY from the table into one table on one worker.
func pipeCopy(t *testing.T, c *rig.Cluster, s shape) trial {
	t.Helper()
	// It reads as the console does, so that it is no slower for that.
	source, err := cluster.Node{Name: "source"}.At(c.Owner.URL, "")
	if err != nil {
		t.Fatal(err)
	}
	from, err := source.Connect(t.Context(), cluster.Session{BulkRead: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { from.Release(t.Context()) })
	to := c.Workers[0].Conn().PgConn()
	return func() time.Duration {
		c.Workers[0].Exec("CREATE TABLE baseline (" + s.columns + ")")
		defer c.Workers[0].Exec("DROP TABLE baseline")
		checkpoint(c)
		return timed(func() {
			reader, writer := io.Pipe()
			var both errgroup.Group
			both.Go(func() error {
				buffered := bufio.NewWriterSize(writer, 64<<10)
				err := from.CopyOut(t.Context(), buffered, "COPY public.t TO STDOUT (FORMAT binary)")
				return writer.CloseWithError(cmp.Or(err, buffered.Flush()))
			})
			_, err := to.CopyFrom(t.Context(), reader, "COPY baseline FROM STDIN (FORMAT binary)")
			if err := errors.Join(err, reader.Close(), both.Wait()); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func measureDistribution(t *testing.T, s shape, rows, rounds int, what string) {
	t.Helper()
	c := newCluster(t, rig.Options{})
	fill(c, s, rows)
	distribute := func(verify string) trial {
		return func() time.Duration {
			defer restore(c)
			checkpoint(c)
			job, took := submit(c, "/distributions", "table", "t", "key", "x", "shards", sized("32", "3"), "verify", verify)
			if job.Progress.Copy.Rows != int64(rows) {
				t.Errorf("%d rows were copied, not %d", job.Progress.Copy.Rows, rows)
			}
			return took
		}
	}
	times := medians(rounds, distribute("off"), distribute("on"), pipeCopy(t, c, s))
	what = fmt.Sprintf("Distribute %d %s", rows, what)
	report(t, what+", `verify=off`", times[0], times[2])
	report(t, what+", `verify=on`", times[1], times[2])
	printRow("| %s: the console's peak memory | %d MB |", what, c.Command.PeakMemory()>>20)
}

func TestNarrowRows(t *testing.T) { measureDistribution(t, narrow, sized(2_000_000, 1000), 5, "rows") }
func TestManyRows(t *testing.T)   { measureDistribution(t, narrow, sized(20_000_000, 2000), 3, "rows") }
func TestWideRows(t *testing.T) {
	measureDistribution(t, wide, sized(2_000_000, 100), 3, "rows of 1 kB")
}

func measureReshard(t *testing.T, rows, rounds int) {
	t.Helper()
	c := newCluster(t, rig.Options{})
	fill(c, narrow, rows)
	run := func(path string, pairs ...string) time.Duration {
		checkpoint(c)
		job, took := submit(c, path, append(pairs, "table", "t")...)
		if job.Progress.Copy.Rows != int64(rows) {
			t.Errorf("%d rows were copied, not %d", job.Progress.Copy.Rows, rows)
		}
		return took
	}
	many := sized("32", "3")
	times := medians(rounds, func() time.Duration {
		defer restore(c)
		run("/distributions", "key", "x", "shards", sized("8", "2"), "verify", "off")
		return run("/reshards", "shards", many)
	}, func() time.Duration {
		defer restore(c)
		return run("/distributions", "key", "x", "shards", many)
	})
	what := fmt.Sprintf("Reshard %d rows from 8 shards to 32", rows)
	report(t, what, times[0], times[1])
	printRow("| %s: the console's peak memory | %d MB |", what, c.Command.PeakMemory()>>20)
}

func TestReshard(t *testing.T)         { measureReshard(t, sized(2_000_000, 1000), 5) }
func TestReshardManyRows(t *testing.T) { measureReshard(t, sized(20_000_000, 2000), 3) }
