// Package monitor samples the nodes, and joins the samples with the metadata
// into what pages show. So no page waits for a worker or for a locked table,
// and no number of browsers adds a query on a worker.
package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	sampleInterval = time.Second
	locksInterval  = 500 * time.Millisecond
	healthTimeout  = 3 * time.Second
	// Sizes cost a look at every file, so they are taken less often, and when a job ends.
	sizesInterval = 10 * time.Second
	sizesTimeout  = time.Minute
)

// Monitor holds the latest samples of each node.
type Monitor struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner

	mu       sync.Mutex
	health   map[cluster.NodeID]health
	sizes    map[cluster.NodeID]sizes
	sessions map[string][]queries.SampleSessionsRow // by the node's name
	jobs     queries.CountJobsRow
}

type health struct {
	queries.SampleNodeRow
	work
	node string
	at   time.Time
	err  error
}

// sizes is never changed once it is stored.
type sizes struct {
	at time.Time
	// jobs is how the jobs stood before the sample was taken.
	jobs     queries.CountJobsRow
	database int64
	tables   map[sqltext.Name]Size
}

// Size is how much a table or a shard holds. Rows is PostgreSQL's estimate.
type Size struct {
	Bytes int64 `json:"bytes"`
	Rows  int64 `json:"rows"`
}

// New returns a monitor that has no samples until it runs.
func New(c *cluster.Cluster, runner *jobs.Runner) *Monitor {
	return &Monitor{
		cluster: c, runner: runner,
		health: map[cluster.NodeID]health{}, sizes: map[cluster.NodeID]sizes{}, sessions: map[string][]queries.SampleSessionsRow{},
	}
}

// Run samples until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	var patrols sync.WaitGroup
	patrol := func(interval time.Duration, sample func(context.Context, cluster.Node)) {
		patrols.Go(func() { m.cluster.Patrol(ctx, interval, func(node cluster.Node) { sample(ctx, node) }) })
	}
	patrol(sampleInterval, m.sampleHealth)
	patrol(sampleInterval, m.sampleSizes)
	patrol(locksInterval, m.sampleSessions)
	patrols.Wait()
}

func (m *Monitor) sampleHealth(ctx context.Context, node cluster.Node) {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	began := time.Now()
	h, err := cluster.Ask(ctx, m.cluster, node, func(q *queries.Queries) (h health, err error) {
		if h.SampleNodeRow, err = q.SampleNode(ctx, m.cluster.JobPrefix()); err == nil {
			h.work, err = m.sampleWork(ctx, node, q, h.Prepared > 0)
		}
		return h, err
	})
	if err != nil && ctx.Err() != nil {
		err = node.Wrap(cluster.ErrUnresponsive)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	h.node, h.at, h.err = node.Name, began, err
	m.health[node.ID] = h
}

func (m *Monitor) healthOf(node cluster.NodeID) (h health, sampled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h, sampled = m.health[node]
	return h, sampled
}

// Silent reports whether a node failed its latest sample.
func (m *Monitor) Silent(node cluster.NodeID) bool {
	h, _ := m.healthOf(node)
	return h.err != nil
}

// sampleSizes keeps the former sample if it fails; sampleHealth says why.
func (m *Monitor) sampleSizes(ctx context.Context, node cluster.Node) {
	ctx, cancel := context.WithTimeout(ctx, sizesTimeout)
	defer cancel()
	now := m.countJobs(ctx, node)
	if last := m.sizesOn(node.ID); ended(last.jobs) == ended(now) && time.Since(last.at) < sizesInterval {
		return
	}
	sample, err := cluster.Ask(ctx, m.cluster, node, func(q *queries.Queries) (sizes, error) { return measure(ctx, q) })
	if err != nil {
		return
	}
	sample.jobs = now
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sizes[node.ID] = sample
}

// ended returns a number that changes when a job ends.
func ended(jobs queries.CountJobsRow) int64 { return jobs.Newest - jobs.Unfinished }

// countJobs asks on the coordinator's visit only; the workers' visits share the answer.
func (m *Monitor) countJobs(ctx context.Context, node cluster.Node) queries.CountJobsRow {
	if node.ID == cluster.CoordinatorID {
		if counted, err := m.cluster.Queries.CountJobs(ctx); err == nil {
			m.mu.Lock()
			m.jobs = counted
			m.mu.Unlock()
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.jobs
}

func measure(ctx context.Context, q *queries.Queries) (sizes, error) {
	rows, err := q.SampleTables(ctx)
	if err != nil {
		return sizes{}, err
	}
	sample := sizes{at: time.Now(), tables: make(map[sqltext.Name]Size, len(rows))}
	for _, row := range rows {
		sample.tables[sqltext.Name{Schema: row.Schema, Name: row.Name}] = Size{Bytes: row.Bytes, Rows: row.EstimatedRows}
	}
	sample.database, err = q.MeasureDatabase(ctx)
	return sample, err
}

func (m *Monitor) sizesOn(node cluster.NodeID) sizes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sizes[node]
}

// sizeOf returns nil for a table that has not been sampled.
func (m *Monitor) sizeOf(node cluster.NodeID, name sqltext.Name) *Size {
	if size, sampled := m.sizesOn(node).tables[name]; sampled {
		return &size
	}
	return nil
}
