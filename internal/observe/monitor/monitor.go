// Package monitor samples every node at intervals, and keeps the latest samples. Pages read those,
// so no page waits for a worker or for a locked table, and no number of browsers adds a query on a worker.
package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/generation"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	sampleInterval   = time.Second
	sessionsInterval = 500 * time.Millisecond
	// Timeout is how long a node has to answer before it counts as down.
	Timeout = 3 * time.Second
)

// Monitor holds the latest samples of each node. A sample is never changed once it is stored.
type Monitor struct {
	cluster     *cluster.Cluster
	runner      *jobs.Runner
	generations *generation.Raiser

	mu         sync.Mutex
	health     map[topology.NodeID]Health
	sizes      map[topology.NodeID]Sizes
	sessions   map[topology.NodeID][]queries.SampleSessionsRow
	identities map[topology.NodeID]Identity
	links      map[topology.NodeID]Links
	jobs       queries.CountJobsRow
}

// New returns a monitor that has no samples until it runs.
func New(c *cluster.Cluster, runner *jobs.Runner) *Monitor {
	return &Monitor{
		cluster: c, runner: runner, generations: generation.NewRaiser(c),
		identities: map[topology.NodeID]Identity{}, links: map[topology.NodeID]Links{},
		health: map[topology.NodeID]Health{}, sizes: map[topology.NodeID]Sizes{}, sessions: map[topology.NodeID][]queries.SampleSessionsRow{},
	}
}

// Run samples until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var samplers sync.WaitGroup
	every := func(interval time.Duration, sample func(context.Context, cluster.Node)) {
		samplers.Go(func() { m.cluster.PollNodes(ctx, interval, func(node cluster.Node) { sample(ctx, node) }) })
	}
	every(sampleInterval, m.sampleHealth)
	every(sampleInterval, m.sampleIdentity)
	every(sampleInterval, m.sampleSizes)
	every(linksInterval, m.sampleLinks)
	every(sessionsInterval, m.sampleSessions)
	samplers.Wait()
}
