package mover

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	// queuedBytes bounds the full chunks that wait to be written.
	queuedBytes = 12 << 20
	laneDepth   = 64
)

// chunk is a batch on its way, which becomes one COPY into one target. One without a format follows a table's last batch.
type chunk struct {
	batch
	table  *Table
	part   int
	format rowFormat
}

// pipe carries chunks from one reader to one writer per node.
type pipe struct {
	progress *progress
	lanes    map[topology.NodeID]chan chunk
	queued   *semaphore.Weighted
	// pipes is how many pipes divide the budgets.
	pipes int
	// extraReaders is how many connections may read beside the first.
	extraReaders int
	// finished, if set, runs on each node once that has all of a table's rows from the pipe.
	finished func(context.Context, *cluster.Conn, *Table) error
}

func newPipe(targets []topology.NodeID, progress *progress, pipes int) *pipe {
	p := &pipe{progress: progress, pipes: pipes, lanes: map[topology.NodeID]chan chunk{}, queued: semaphore.NewWeighted(queuedBytes)}
	for _, id := range targets {
		p.lanes[id] = make(chan chunk, laneDepth)
	}
	return p
}

func (p *pipe) weight(c chunk) int64 {
	return int64(min(c.data.Cap()*p.pipes, queuedBytes))
}

// send returns once a chunk is on its way. One for a node that the pipe does not lead to is dropped.
func (p *pipe) send(ctx context.Context, c chunk) error {
	lane, wanted := p.lanes[c.table.target(c.part).Node]
	if !wanted {
		return nil
	}
	if err := p.queued.Acquire(ctx, p.weight(c)); err != nil {
		return err
	}
	return put(ctx, lane, c)
}

func put(ctx context.Context, lane chan<- chunk, c chunk) error {
	select {
	case lane <- c:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// end tells the writers that all rows have been read.
func (p *pipe) end() {
	for _, lane := range p.lanes {
		close(lane)
	}
}

// deliver writes a node's chunks until the reader has ended.
func (p *pipe) deliver(ctx context.Context, conn *cluster.Conn, nodes cluster.Nodes) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case c, more := <-p.lanes[conn.Node.ID]:
			if !more {
				return nil
			}
			if c.format == nil {
				if err := durably(ctx, conn, func() error { return p.finished(ctx, conn, c.table) }); err != nil {
					return err
				}
				continue
			}
			header, trailer := c.format.frame()
			rows := io.MultiReader(bytes.NewReader(header), bytes.NewReader(c.data.Bytes()), bytes.NewReader(trailer))
			if _, err := conn.PgConn().CopyFrom(ctx, rows, copyStatement(c.table, c.table.target(c.part).Name, "FROM STDIN", c.format)); err != nil {
				return c.table.wrapError(nodes, c.part, err)
			}
			p.progress.wrote(c)
			p.queued.Release(p.weight(c))
			fault.At(ctx, fault.DuringCopy)
		}
	}
}

func copyStatement(t *Table, name sqltext.Name, direction string, format rowFormat) string {
	columns := sqltext.Idents(catalog.ColumnNames(t.Def.StoredColumns()))
	return "COPY " + name.String() + " (" + columns + ") " + direction + " (FORMAT " + format.name() + ")"
}

// readAll sends all rows of some sources down the pipe.
func (p *pipe) readAll(ctx context.Context, r readers, sources []source) error {
	unread := map[*Table]*atomic.Int64{}
	for _, src := range sources {
		r.tables, unread[src.Table] = append(r.tables, src.name()), cmp.Or(unread[src.Table], new(atomic.Int64))
		unread[src.Table].Add(1)
	}
	budget := fillBudget / p.pipes / max(1, min(1+r.extra, len(sources)))
	return r.each(ctx, func(ctx context.Context, conn *cluster.Conn, i int) error {
		src := sources[i]
		r.run.SetActivity("Copying %s.", src.Name)
		if err := p.read(ctx, conn, src, budget); err != nil || unread[src.Table].Add(-1) > 0 || p.finished == nil {
			return err
		}
		for _, lane := range p.lanes {
			if err := put(ctx, lane, chunk{table: src.Table}); err != nil {
				return err
			}
		}
		return nil
	})
}

// read sends all rows of one source down the pipe. It holds back at most budget bytes at a time.
func (p *pipe) read(ctx context.Context, conn *cluster.Conn, src source, budget int) error {
	hasher, err := src.hasher(conn)
	if err != nil {
		return err
	}
	d := newSplitter(ctx, p, src, hasher, budget)
	p.progress.began(src)
	if err := conn.CopyOut(ctx, d, copyStatement(src.Table, src.name(), "TO STDOUT", d.format)); err != nil {
		return err
	}
	return d.close()
}
