//go:build full

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// bare runs statements on shards with nothing around them, on connections that are already open.
type bare struct {
	t      *testing.T
	c      *rig.Cluster
	shards []rig.Placement
	router *rig.DB
	lanes  map[*rig.Node][]*rig.DB
}

const mostLanes = 4

func newBare(t *testing.T, c *rig.Cluster, table string) *bare {
	t.Helper()
	b := &bare{t: t, c: c, shards: c.Placements(table), router: rig.Open(t, c.Coordinator.ConsoleURL()).Session(), lanes: map[*rig.Node][]*rig.DB{}}
	for _, worker := range c.Workers {
		for range mostLanes {
			b.lanes[worker] = append(b.lanes[worker], rig.Open(t, worker.ConsoleURL()).Session())
		}
	}
	return b
}

// pipelined sends each lane its statements at once, prepares them all, and then commits them all.
func (b *bare) pipelined(format string, lanes int) {
	scripts := map[*rig.DB][]string{}
	for i, shard := range b.shards {
		lane := b.lanes[shard.Node][i/len(b.c.Workers)%lanes]
		scripts[lane] = append(scripts[lane], fmt.Sprintf(format, shard.Table))
	}
	for _, round := range []func(gid string, script []string) string{
		func(gid string, script []string) string {
			return "BEGIN;" + strings.Join(script, ";") + "; PREPARE TRANSACTION " + gid
		},
		func(gid string, _ []string) string { return "COMMIT PREPARED " + gid },
	} {
		var all errgroup.Group
		for lane, script := range scripts {
			all.Go(func() error { return lane.Try(round(fmt.Sprintf("'baseline %p'", lane), script)) })
		}
		if err := all.Wait(); err != nil {
			b.t.Fatal(err)
		}
	}
}

const (
	addColumn  = "ALTER TABLE %s ADD c int"
	dropColumn = "ALTER TABLE %s DROP c"
)

func (b *bare) addColumn() time.Duration {
	defer b.router.Exec(fmt.Sprintf(dropColumn, "t"))
	defer b.pipelined(dropColumn, 1)
	settle(b.c)
	return timed(func() {
		b.router.Exec(fmt.Sprintf(addColumn, "t"))
		b.pipelined(addColumn, 1)
	})
}

func (b *bare) addColumnShardByShard() time.Duration {
	defer b.pipelined(dropColumn, 1)
	lanes := func(sql string) {
		for _, worker := range b.c.Workers {
			b.lanes[worker][0].Exec(sql)
		}
	}
	settle(b.c)
	return timed(func() {
		lanes("BEGIN")
		for _, shard := range b.shards {
			b.lanes[shard.Node][0].Exec(fmt.Sprintf(addColumn, shard.Table))
		}
		lanes("COMMIT")
	})
}

func (b *bare) createIndex(lanes int) trial {
	return func() time.Duration {
		defer b.pipelined("DROP INDEX %s_y_idx", 1)
		settle(b.c)
		return timed(func() { b.pipelined("CREATE INDEX t_y_idx ON %s (y)", lanes) })
	}
}

// settle keeps a trial from paying for the dead catalog rows and the dropped files of the one before it.
func settle(c *rig.Cluster) {
	for _, node := range c.Nodes() {
		node.Exec("VACUUM pg_class, pg_attribute, pg_depend, pg_index")
	}
	checkpoint(c)
}

// change times one statement, and then takes it back with another. The sample that follows a job must not fall into a baseline.
func change(c *rig.Cluster, sql, undo string) trial {
	return func() time.Duration {
		defer func() { c.AwaitSizes(c.Change(undo)) }()
		settle(c)
		_, took := submit(c, "/changes", "sql", sql)
		return took
	}
}

func ourAddColumn(c *rig.Cluster) trial {
	return change(c, fmt.Sprintf(addColumn, "t"), fmt.Sprintf(dropColumn, "t"))
}

func ourCreateIndex(c *rig.Cluster) trial {
	return change(c, "CREATE INDEX t_y_idx ON t (y)", "DROP INDEX t_y_idx")
}

func distributed(t *testing.T, options rig.Options, rows, shards int) (*rig.Cluster, *bare) {
	t.Helper()
	c := newCluster(t, options)
	fill(c, narrow, rows)
	c.Distribute("t", "x", shards)
	for _, worker := range c.Workers {
		worker.Until("SELECT NOT EXISTS (SELECT FROM shardhelm.markers)")
	}
	for _, node := range c.Nodes() {
		node.Exec("ANALYZE pg_class, pg_attribute, pg_depend, pg_namespace")
	}
	return c, newBare(t, c, "t")
}

func TestEmptyShards(t *testing.T) {
	shards := sized(1000, 6)
	c, baseline := distributed(t, rig.Options{}, 0, shards)
	times := medians(21, ourAddColumn(c), baseline.addColumn)
	report(t, fmt.Sprintf("`ADD COLUMN`, %d empty shards", shards), times[0], times[1])
	times = medians(11, ourCreateIndex(c), baseline.createIndex(1))
	report(t, fmt.Sprintf("`CREATE INDEX`, %d empty shards", shards), times[0], times[1])
}

func TestVeryManyShards(t *testing.T) {
	shards := sized(10_000, 9)
	c, baseline := distributed(t, rig.Options{}, 0, shards)
	times := medians(5, ourAddColumn(c), baseline.addColumn)
	report(t, fmt.Sprintf("`ADD COLUMN`, %d empty shards", shards), times[0], times[1])
}

func TestFilledShards(t *testing.T) {
	rows := sized(2_000_000, 1000)
	c, baseline := distributed(t, rig.Options{}, rows, sized(32, 12))
	for _, worker := range c.Workers {
		worker.Exec("VACUUM (FREEZE, ANALYZE)")
	}
	times := medians(7, ourCreateIndex(c), baseline.createIndex(1), baseline.createIndex(2), baseline.createIndex(mostLanes))
	report(t, fmt.Sprintf("`CREATE INDEX`, %d rows in 32 shards", rows), times[0], slices.Min(times[1:]))
	printRow("| `ADD COLUMN`, 32 shards | %s |", millis(medians(9, ourAddColumn(c))[0]))
	c.Route(c.Workers[0])
	printRow("| The same with a routing worker | %s |", millis(medians(9, ourAddColumn(c))[0]))
}

func TestDistantWorkers(t *testing.T) {
	shards := sized(1000, 6)
	c, baseline := distributed(t, rig.Options{Proxied: true, Delay: time.Millisecond}, 0, shards)
	times := medians(5, ourAddColumn(c), baseline.addColumnShardByShard)
	report(t, fmt.Sprintf("`ADD COLUMN`, %d shards 2 ms away", shards), times[0], times[1])
	far := baseline.lanes[c.Workers[0]][0]
	printRow("| A round trip to those workers | %s |", medians(101, func() time.Duration { return timed(func() { far.Exec("SELECT") }) })[0])
}
