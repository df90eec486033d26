package monitor

import (
	"context"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// Measuring sizes reads every file's length, so it is done less often than other sampling, and whenever a job ends.
	sizesInterval = 10 * time.Second
	sizesTimeout  = time.Minute
)

// Sizes is the size of a node's database, and of each table in it.
type Sizes struct {
	At time.Time
	// Jobs counts the jobs as they were just before the sample was taken.
	Jobs     queries.CountJobsRow
	Database int64
	Tables   map[sqltext.Name]Size
}

// Size is how much a table or a shard holds. Rows is PostgreSQL's estimate.
type Size struct {
	Bytes int64 `json:"bytes"`
	Rows  int64 `json:"rows"`
}

// Sizes returns a node's latest sample, which is zero if it has none.
func (m *Monitor) Sizes(node topology.NodeID) Sizes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sizes[node]
}

// SizeOf returns nil for a table that has not been sampled.
func (m *Monitor) SizeOf(node topology.NodeID, name sqltext.Name) *Size {
	if size, sampled := m.Sizes(node).Tables[name]; sampled {
		return &size
	}
	return nil
}

// sampleSizes keeps the former sample if it fails. The node's Health then has the error.
func (m *Monitor) sampleSizes(ctx context.Context, node cluster.Node) {
	ctx, cancel := context.WithTimeout(ctx, sizesTimeout)
	defer cancel()
	now := m.countJobs(ctx, node)
	if last := m.Sizes(node.ID); endedJobs(last.Jobs) == endedJobs(now) && time.Since(last.At) < sizesInterval {
		return
	}
	sample, err := cluster.Query(ctx, m.cluster, node, func(q *queries.Queries) (Sizes, error) { return readSizes(ctx, q) })
	if err != nil {
		return
	}
	sample.Jobs = now
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sizes[node.ID] = sample
}

// endedJobs returns a number that changes whenever a job ends.
func endedJobs(jobs queries.CountJobsRow) int64 { return jobs.Newest - jobs.Unfinished }

// countJobs queries the job counts when the coordinator is being sampled. For a worker, it returns the latest counts.
func (m *Monitor) countJobs(ctx context.Context, node cluster.Node) queries.CountJobsRow {
	if node.ID == topology.CoordinatorID {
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

func readSizes(ctx context.Context, q *queries.Queries) (Sizes, error) {
	rows, err := q.SampleTables(ctx)
	if err != nil {
		return Sizes{}, err
	}
	sample := Sizes{At: time.Now(), Tables: make(map[sqltext.Name]Size, len(rows))}
	for _, row := range rows {
		sample.Tables[sqltext.Name{Schema: row.Schema, Name: row.Name}] = Size{Bytes: row.Bytes, Rows: row.EstimatedRows}
	}
	sample.Database, err = q.MeasureDatabase(ctx)
	return sample, err
}
