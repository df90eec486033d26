package mover

import (
	"context"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// longestStride is how many rows are read between two looks at the pause button.
	longestStride = 4096
	// pacesPerSecond is how finely a rate limit is kept.
	pacesPerSecond = 20
	// smallRow is a guess at a row's bytes, by which a slow copy sizes its chunks.
	smallRow = 16
)

// meter counts a copy, and holds it back while it is paused or too fast.
type meter struct {
	run    *jobs.Run
	limit  int64
	stride int64
	// before and after are the rows of the job's other copies.
	before, after int64

	mu   sync.Mutex
	rows int64
	// started moves forward by the time spent paused.
	started time.Time
}

func (m *Mover) newMeter(ctx context.Context) (*meter, error) {
	var estimate int64
	for _, s := range m.streams {
		rows, err := cluster.Query(ctx, m.run.Cluster, s.node, func(q *queries.Queries) (int64, error) { return q.EstimatePublishedRows(ctx, s.name) })
		if err != nil {
			return nil, err
		}
		estimate += rows
	}
	meter := &meter{
		run: m.run, limit: m.limits.RowsPerSecond, stride: longestStride, before: m.Series.Rows, after: int64(float64(estimate) * m.Series.Later),
	}
	m.run.Update(func(p *jobs.Progress) {
		p.Copy = jobs.CopyProgress{Rows: meter.before, TotalRows: meter.before + estimate + meter.after, Bytes: m.Series.Bytes}
		for _, table := range m.tables {
			for _, cell := range table.Cells {
				shown := &p.Tables[cell.Table]
				if shown.Rows == nil {
					shown.Rows = make([]int64, len(shown.States))
				}
				shown.Rows[cell.Shard] = 0
			}
		}
	})
	if meter.limit > 0 {
		meter.stride = min(max(1, meter.limit/pacesPerSecond), longestStride)
	}
	return meter, nil
}

// chunkSize shrinks chunks under a rate limit, so that the targets too are written at an even pace.
func (m *meter) chunkSize(most int) int {
	if m.limit == 0 {
		return most
	}
	return int(min(int64(most), max(m.limit, longestStride/smallRow)*smallRow))
}

func (m *meter) began(src source) {
	m.mu.Lock()
	if m.started.IsZero() {
		m.started = time.Now()
	}
	m.mu.Unlock()
	first, end := src.parts()
	m.run.Mark(jobs.CellRunning, src.Cells[first:end]...)
}

// read counts rows that have left a source, and returns when more may follow.
func (m *meter) read(ctx context.Context, rows int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rows += rows
	if m.limit > 0 {
		due := m.started.Add(time.Duration(float64(m.rows) / float64(m.limit) * float64(time.Second)))
		if err := cluster.Sleep(ctx, time.Until(due)); err != nil {
			return err
		}
	}
	m.run.Update(func(p *jobs.Progress) {
		p.Copy.Rows = m.before + m.rows
		p.Copy.TotalRows = max(p.Copy.Rows+m.after, p.Copy.TotalRows)
		p.Copy.RowsPerSecond = m.rate()
	})
	stopped := time.Now()
	err := m.run.WaitWhilePaused(ctx)
	m.started = m.started.Add(time.Since(stopped))
	return err
}

func (m *meter) rate() float64 {
	return float64(m.rows) / max(time.Since(m.started), time.Millisecond).Seconds()
}

func (m *meter) wrote(c chunk) {
	cell := c.table.Cells[c.part]
	m.run.Update(func(p *jobs.Progress) {
		p.Tables[cell.Table].Rows[cell.Shard] += c.rows
		p.Copy.Bytes += int64(c.data.size)
	})
}

func (m *meter) finish() {
	m.run.Update(func(p *jobs.Progress) { p.Copy.TotalRows, p.Copy.RowsPerSecond = p.Copy.Rows+m.after, m.rate() })
	m.run.Note("Copied %d rows", m.rows)
}
