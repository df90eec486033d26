package mover

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// mostRowsPerCount is how many rows are read between two checks of whether the job is paused.
	mostRowsPerCount = 4096
	// pacesPerSecond is how often a second a copy is held to its rate limit.
	pacesPerSecond = 20
	// smallRow is a guess at a row's bytes, by which a slow copy sizes its chunks.
	smallRow = 16
)

// progress counts a copy's rows for the job's page, and holds the copy back while it is paused or too fast.
type progress struct {
	run    *jobs.Run
	limits *atomic.Pointer[Limits]
	// before and after are the rows of the job's other copies, and of the tables that this one had finished.
	before, after int64

	mu   sync.Mutex
	rows int64
	// started moves forward by the time spent paused.
	started time.Time
	// due is when the rate limit allows the rows so far to have been read.
	due time.Time
}

func (m *Mover) newProgress(ctx context.Context, finished []*Table) (*progress, error) {
	var estimate int64
	for _, s := range m.streams {
		rows, err := cluster.Query(ctx, m.run.Cluster, s.node, func(q *queries.Queries) (int64, error) { return q.EstimatePublishedRows(ctx, s.name) })
		if err != nil {
			return nil, err
		}
		estimate += rows
	}
	progress := &progress{run: m.run, limits: &m.limits, before: m.Series.Rows, after: int64(float64(estimate) * m.Series.Later)}
	m.run.Update(func(p *jobs.Progress) {
		for _, table := range m.tables {
			for _, cell := range table.Cells {
				shown := &p.Tables[cell.Table]
				if shown.Rows == nil {
					shown.Rows = make([]int64, len(shown.States))
				}
				if !slices.Contains(finished, table) {
					shown.Rows[cell.Shard] = 0
				}
				progress.before += shown.Rows[cell.Shard]
			}
		}
		p.Copy = jobs.CopyProgress{Rows: progress.before, TotalRows: m.Series.Rows + estimate + progress.after, Bytes: m.Series.Bytes}
	})
	return progress, m.readLimits(ctx)
}

// pace returns after how many rows to call read, and the size of a chunk. Under a rate limit both are small, so that the targets too are
// written at an even pace.
func (m *progress) pace() (rowsPerCount int64, chunkBytes int) {
	limit := m.limits.Load().RowsPerSecond
	if limit == 0 {
		return mostRowsPerCount, largestChunk
	}
	return min(max(1, limit/pacesPerSecond), mostRowsPerCount), int(min(largestChunk, max(limit, mostRowsPerCount/smallRow)*smallRow))
}

// throttle returns once the rate limit, as it is by then, allows some more rows.
func (m *progress) throttle(ctx context.Context, rows int64) error {
	for rows > 0 {
		limit := m.limits.Load().RowsPerSecond
		if limit == 0 {
			return nil
		}
		// Time that was not used is not made up for, beyond a moment.
		if earliest := time.Now().Add(-time.Second / pacesPerSecond); m.due.Before(earliest) {
			m.due = earliest
		}
		step := min(rows, max(1, limit/pacesPerSecond))
		rows, m.due = rows-step, m.due.Add(time.Duration(step)*time.Second/time.Duration(limit))
		if err := cluster.Sleep(ctx, time.Until(m.due)); err != nil {
			return err
		}
	}
	return nil
}

func (m *progress) began(src source) {
	m.mu.Lock()
	if m.started.IsZero() {
		m.started = time.Now()
		m.due = m.started
	}
	m.mu.Unlock()
	first, end := src.parts()
	m.run.Mark(jobs.CellRunning, src.Cells[first:end]...)
}

// read counts rows that have left a source, and returns when more may follow.
func (m *progress) read(ctx context.Context, rows int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rows += rows
	if err := m.throttle(ctx, rows); err != nil {
		return err
	}
	m.run.Update(func(p *jobs.Progress) {
		p.Copy.Rows = m.before + m.rows
		p.Copy.TotalRows = max(p.Copy.Rows+m.after, p.Copy.TotalRows)
		p.Copy.RowsPerSecond = m.rate()
	})
	stopped := time.Now()
	err := m.run.WaitWhilePaused(ctx)
	paused := time.Since(stopped)
	m.started, m.due = m.started.Add(paused), m.due.Add(paused)
	return err
}

func (m *progress) rate() float64 {
	return float64(m.rows) / max(time.Since(m.started), time.Millisecond).Seconds()
}

func (m *progress) wrote(c chunk) {
	cell := c.table.Cells[c.part]
	m.run.Update(func(p *jobs.Progress) {
		p.Tables[cell.Table].Rows[cell.Shard] += c.rows
		p.Copy.Bytes += int64(c.data.Len())
	})
}

func (m *progress) finish() {
	m.run.Update(func(p *jobs.Progress) { p.Copy.TotalRows, p.Copy.RowsPerSecond = p.Copy.Rows+m.after, m.rate() })
	m.run.Note("Copied %d rows", m.rows)
}
