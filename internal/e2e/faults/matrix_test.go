package faults

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	rows   = 1000
	shards = 4
)

var commitPoints = []fault.Point{fault.BeforePrepare, fault.AfterPrepare, fault.AfterDecision, fault.BetweenCommits}

// movingPoints has one point from each stretch in which a move or an undistribution differs from a distribution.
var movingPoints = []fault.Point{fault.DuringCopy, fault.AfterApply, fault.AfterDrain, fault.AfterPrepare, fault.AfterDecision, fault.BeforeFinish}

// work is a kind of job on table t, with the points at which it is broken.
type work struct {
	name string
	// Each of points gets every blow. A kind of job that shares its protocol with another lists only a few cases instead.
	points []fault.Point
	cases  map[fault.Point][]blow
	// distributed says that t is distributed beforehand.
	distributed bool
	// prepare, if set, runs after that.
	prepare func(*rig.Cluster)
	// start, if set, takes the place of path and form. It returns once the job stands at the point.
	start func(*rig.Cluster, fault.Point) (job int64, release func())
	// partial says that a canceled job keeps what it has committed.
	partial bool
	// transfers says that the job copies rows between nodes.
	transfers bool
	path      string
	form      []string
	// check looks at the cluster after the job, which has either succeeded or changed nothing.
	check func(c *rig.Cluster, succeeded bool)
}

var coreWorks = []work{
	{
		name: "change", points: commitPoints, distributed: true,
		path: "/changes", form: []string{"sql", "ALTER TABLE t ADD c int DEFAULT 1, ALTER n TYPE bigint"},
		check: everywhere("SELECT count(*) = 1 FROM pg_attribute WHERE attrelid = $1::regclass AND attname = 'c'"),
	},
	{
		name: "index", points: []fault.Point{fault.AfterShardIndex}, distributed: true,
		path: "/changes", form: []string{"sql", "CREATE INDEX CONCURRENTLY i ON t (n)"},
		check: everywhere(hasIndex),
	},
	{
		name: "distribution", transfers: true,
		points: slices.Concat([]fault.Point{
			fault.AfterShardsCreated, fault.AfterSlotCreated, fault.DuringCopy, fault.AfterCopy, fault.AfterApply,
			fault.BeforeVerify, fault.AfterCutoverLock, fault.AfterDrain, fault.BeforeFinish,
		}, commitPoints),
		path: "/distributions", form: []string{"table", "t", "key", "k", "shards", fmt.Sprint(shards)},
		check: func(c *rig.Cluster, succeeded bool) {
			if succeeded {
				c.OnRightShards("t", "k")
			}
		},
	},
	{
		name: "move", transfers: true, points: movingPoints, distributed: true,
		path: "/moves", form: []string{"table", "t", "shard", "0", "node", "worker-2"},
		check: func(c *rig.Cluster, succeeded bool) {
			c.OnRightShards("t", "k")
			c.Workers[0].Want(fmt.Sprint(succeeded)[:1], "SELECT count(*) = 1 FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text ~ '_shard_'")
		},
	},
	{
		name: "rebalance", transfers: true, points: []fault.Point{fault.AfterDecision, fault.BeforeFinish}, distributed: true, partial: true,
		path: "/rebalances", form: []string{"drain", "worker-1"},
		check: func(c *rig.Cluster, succeeded bool) {
			c.OnRightShards("t", "k")
			left := slices.DeleteFunc(c.Placements("t"), func(p rig.Placement) bool { return p.Node != c.Workers[0] })
			if succeeded {
				left = nil
			}
			c.Workers[0].Want(fmt.Sprint(len(left)), "SELECT count(*) FROM pg_namespace WHERE nspname ~ '_shard_'")
		},
	},
	{
		name: "reshard", transfers: true, points: movingPoints, distributed: true,
		path: "/reshards", form: []string{"table", "t", "shards", fmt.Sprint(shards + 1)},
		check: func(c *rig.Cluster, succeeded bool) {
			c.OnRightShards("t", "k")
			c.Coordinator.Want(fmt.Sprint(succeeded)[:1], "SELECT count(*) <> $1 FROM shardhelm.placements", shards)
			c.Workers[0].Want(fmt.Sprint(succeeded)[:1], "SELECT count(*) <> 2 FROM pg_namespace WHERE nspname ~ '_shard_'")
		},
	},
	{
		name: "undistribution", transfers: true, points: movingPoints, distributed: true,
		path: "/undistributions", form: []string{"table", "t"},
		check: func(c *rig.Cluster, succeeded bool) {
			c.Coordinator.Want(fmt.Sprint(succeeded)[:1], "SELECT relkind = 'r' FROM pg_class WHERE oid = 't'::regclass")
			c.Workers[0].Want(fmt.Sprint(succeeded)[:1], "SELECT count(*) = 0 FROM pg_namespace WHERE nspname ~ '_shard_'")
		},
	},
}

// everywhere wants a query to be true of the router and of every shard, or of none.
func everywhere(sql string) func(*rig.Cluster, bool) {
	return func(c *rig.Cluster, succeeded bool) {
		want := fmt.Sprint(succeeded)[:1]
		c.Coordinator.Want(want, sql, "t")
		for _, p := range c.Placements("t") {
			p.Want(want, sql, p.Table)
		}
	}
}

// A blow is dealt while the job stands at a point. It may return what to do once the job has been let go.
type blow struct {
	name string
	deal func(c *rig.Cluster, job int64, victim *rig.Node) (mend func())
}

var (
	killConsole = blow{"kill the console", func(c *rig.Cluster, _ int64, _ *rig.Node) func() {
		c.KillConsole()
		return c.StartConsole
	}}
	crashWorker = blow{"crash a worker", func(c *rig.Cluster, _ int64, _ *rig.Node) func() {
		c.Workers[0].Server.Crash()
		return c.Workers[0].Restart
	}}
	crashCoordinator = blow{"crash the coordinator", func(c *rig.Cluster, _ int64, _ *rig.Node) func() {
		c.Coordinator.Server.Crash()
		return c.Coordinator.Restart
	}}
	cutConnections = blow{"cut connections", func(_ *rig.Cluster, _ int64, victim *rig.Node) func() {
		victim.Proxy.Cut()
		return nil
	}}
	hangConnections = blow{"hang connections", func(_ *rig.Cluster, _ int64, victim *rig.Node) func() {
		victim.Proxy.Hang()
		return nil
	}}
	cancelJob = blow{"cancel", func(c *rig.Cluster, job int64, _ *rig.Node) func() {
		c.Post(fmt.Sprintf("/jobs/%d/cancel", job), nil) // refused past the point of no return
		return nil
	}}

	blows = []blow{killConsole, crashWorker, crashCoordinator, cutConnections, hangConnections, cancelJob}
)

// failover is the blow that scenario.failOver deals. It needs a standby from before the point.
var failover = blow{name: "replace a node by a standby that lags"}

type scenario struct {
	work  work
	point fault.Point
	blow  blow
	// number seeds the load, and picks the node whose connections suffer.
	number int
}

func scenarios() []scenario {
	var all []scenario
	for _, w := range slices.Concat(coreWorks, furtherWorks) {
		for i, point := range w.points {
			for j, b := range blows {
				all = append(all, scenario{work: w, point: point, blow: b, number: i + j})
			}
			if w.transfers && point != fault.AfterShardsCreated {
				all = append(all, scenario{work: w, point: point, blow: failover, number: i})
			}
		}
		for i, point := range slices.Sorted(maps.Keys(w.cases)) {
			for j, b := range w.cases[point] {
				all = append(all, scenario{work: w, point: point, blow: b, number: i + j})
			}
		}
	}
	return all
}

func TestMatrix(t *testing.T) {
	t.Parallel()
	for _, s := range choose(scenarios()) {
		t.Run(fmt.Sprintf("%s/%s/%s", s.work.name, s.point, s.blow.name), func(t *testing.T) {
			t.Parallel()
			if s.blow.name == failover.name {
				s.failOver(t)
			} else {
				s.run(t)
			}
		})
	}
}

// setUp returns a cluster whose table t is populated and under load.
func setUp(t *testing.T, distributed bool, seed int) (*rig.Cluster, *rig.Load) {
	t.Helper()
	c := rig.New(t, rig.Options{Process: true, Proxied: true})
	c.CreateTwinned(rows, "t")
	if distributed {
		c.Distribute("t", "k", shards)
	}
	return c, rig.StartLoad(c.App, rig.LoadOptions{Tables: []string{"t"}, Rows: rows, Seed: uint64(seed), Outages: true, Gentle: true})
}

// ended waits for a job in the metadata, since the console's own connections may be the ones that hang.
func ended(c *rig.Cluster, job int64) (state jobs.State, message string) {
	c.Coordinator.Until("SELECT ended_at IS NOT NULL FROM shardhelm.jobs WHERE id = $1", job)
	return jobs.State(c.Coordinator.Text("SELECT state FROM shardhelm.jobs WHERE id = $1", job)),
		c.Coordinator.Text("SELECT error FROM shardhelm.jobs WHERE id = $1", job)
}

// start returns once the job stands at the scenario's point.
func (s scenario) start(c *rig.Cluster, load *rig.Load) (job int64, release func()) {
	if s.work.start != nil {
		return s.work.start(c, s.point)
	}
	// The load must have written since the snapshot, or there would be nothing to replay.
	snapshot, trap := c.Trap(fault.AfterSlotCreated), c.Trap(s.point)
	job = c.Start(s.work.path, s.work.form...)
	if s.point == fault.AfterApply {
		snapshot.Wait()
		load.Await(20)
	}
	snapshot.Release()
	trap.Wait()
	return job, trap.Release
}

func (s scenario) run(t *testing.T) {
	t.Helper()
	c, load := setUp(t, s.work.distributed, s.number)
	if s.work.prepare != nil {
		s.work.prepare(c)
	}
	before := c.TakeInventory()
	job, release := s.start(c, load)
	mend := s.blow.deal(c, job, c.Nodes()[s.number%2])
	release()
	if mend != nil {
		mend()
	}

	state, message := ended(c, job)
	if state != jobs.Succeeded && (state != jobs.Canceled || s.blow.name != cancelJob.name) {
		t.Fatalf("the job is %s: %s", state, message)
	}
	rig.Eventually(t, "pages load again", func() bool { return c.Get("/tables/t").Status < http.StatusInternalServerError })
	load.Await(5)
	load.Stop()
	c.EqualTwins("t")
	s.work.check(c, state == jobs.Succeeded)
	if c.Tidy(); state == jobs.Canceled && !s.work.partial {
		before.Unchanged()
	}
}

// failOver loses all that a worker has committed for the job since the shards were created. The load
// has stopped by then, so that the worker loses none of the application's commits, which no job could bring back.
func (s scenario) failOver(t *testing.T) {
	t.Helper()
	c, load := setUp(t, s.work.distributed, s.number)
	created := c.Trap(fault.AfterShardsCreated)
	trap := c.Trap(s.point)
	job := c.Start(s.work.path, s.work.form...)
	created.Wait()
	load.Stop()
	standby := c.Workers[s.number%2].NewStandby()
	created.Release()
	trap.Wait()
	standby.Promote()
	trap.Release()

	state, message := ended(c, job)
	if state != jobs.Succeeded && !regexp.MustCompile("gone back in time|lost in a failover|publication").MatchString(message) {
		t.Fatalf("the job is %s: %s", state, message)
	}
	c.Owner.Close() // its links may lead to the server that is gone
	c.Owner = c.Coordinator.As(rig.OwnerRole)
	c.EqualTwins("t")
	c.NoLeftovers()
}
