package nodes

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// usage is what a console holds on one node.
type usage struct {
	// jobConnections are those that jobs hold. connections also counts the spare ones, and those for sampling and planning.
	jobConnections, connections, prepared int
}

const countUsage = `SELECT count(*) FILTER (WHERE starts_with(application_name, 'shardhelm:')), count(*), (SELECT count(*) FROM pg_prepared_xacts)
	FROM pg_stat_activity WHERE usename = $1`

// usageMeter keeps the highest usage that it has seen on each node.
type usageMeter struct {
	t *testing.T

	mu    sync.Mutex
	peaks map[*rig.Node]usage
}

func (m *usageMeter) sample() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for node, peak := range m.peaks {
		var now usage
		rows, err := node.TryRows(countUsage, rig.ConsoleRole)
		if err == nil {
			_, err = fmt.Sscanf(rows[0], "%d|%d|%d", &now.jobConnections, &now.connections, &now.prepared)
		}
		if err != nil {
			m.t.Errorf("count the sessions on %s: %v", node.Name, err)
		}
		m.peaks[node] = usage{max(peak.jobConnections, now.jobConnections), max(peak.connections, now.connections), max(peak.prepared, now.prepared)}
	}
}

// measure returns the peaks while work runs. It samples at short intervals, beside whoever else calls sample.
func (m *usageMeter) measure(nodes []*rig.Node, work func()) map[*rig.Node]usage {
	peaks := map[*rig.Node]usage{}
	for _, node := range nodes {
		peaks[node] = usage{}
	}
	m.use(peaks)
	defer m.use(nil)
	ctx, stop := context.WithCancel(m.t.Context())
	var sampling sync.WaitGroup
	defer sampling.Wait()
	defer stop()
	sampling.Go(func() {
		for cluster.Sleep(ctx, 25*time.Millisecond) == nil {
			m.sample()
		}
	})
	work()
	return peaks
}

func (m *usageMeter) use(peaks map[*rig.Node]usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peaks = peaks
}

// This is invariant 6 in docs/architecture.md. The same bounds hold at every shard count.
func TestConnectionsAndPreparedTransactionsDoNotGrowWithTheShards(t *testing.T) {
	t.Parallel()
	const limit = 3
	// Beside its jobs' connections, a console keeps spare ones and a pool of two to each worker.
	onWorker := usage{jobConnections: limit, connections: limit + cluster.WorkerSpares + 2, prepared: limit}
	// The setting is for workers. On the coordinator a job has a fixed number of connections, one of
	// which prepares. The console adds its pool of six, four spare ones, the jobs' listener and the janitor's.
	const ofOneJob = 6
	onCoordinator := usage{jobConnections: ofOneJob, connections: ofOneJob + 6 + 4 + 2, prepared: 1}

	for _, shards := range []int{8, 128} {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			t.Parallel()
			meter := &usageMeter{t: t}
			// Sampling at each fault point catches the moment at which every lane is prepared.
			c := rig.New(t, rig.Options{Flags: []string{"--max-connections", fmt.Sprint(limit)}, Hook: func(context.Context, fault.Point) { meter.sample() }})
			c.CreateTwinned(1000, "t")
			wantBounded := func(job string, leastLanes int, work func()) {
				for node, peak := range meter.measure(c.Nodes(), work) {
					bound, least := onWorker, leastLanes
					if node == c.Coordinator {
						bound, least = onCoordinator, 1
					}
					t.Logf("the %s on %s: %+v", job, node.Name, peak)
					if peak.jobConnections > bound.jobConnections || peak.connections > bound.connections || peak.prepared > bound.prepared {
						t.Errorf("the %s held %+v on %s, which is more than %+v", job, peak, node.Name, bound)
					}
					if peak.jobConnections < least || peak.prepared < least {
						t.Errorf("the %s held %+v on %s, want at least %d lanes", job, peak, node.Name, least)
					}
				}
			}
			wantBounded("distribution", 1, func() { c.Distribute("t", "k", shards) })
			// The change asks for more lanes than the setting allows, and so must get exactly that many.
			wantBounded("change", limit, func() {
				c.Await(c.Start("/changes", "sql", "ALTER TABLE t ALTER n TYPE bigint", "lanes", "16"), jobs.Succeeded)
			})
			c.EqualTwins("t")
		})
	}
}
