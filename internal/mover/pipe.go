package mover

import (
	"bytes"
	"context"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/shardhelm/shardhelm/internal/catalog"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/shardkey"
	"github.com/shardhelm/shardhelm/internal/sqltext"
)

const (
	// A chunk is one COPY into one target. With many targets chunks are smaller,
	// so that those being filled stay within fillBudget together.
	chunkBytes = 256 << 10
	fillBudget = 24 << 20
	// flightBudget bounds the full chunks that wait for a node.
	flightBudget = 8 << 20
	laneDepth    = 64
)

// chunk is some rows of one part, as COPY prints them.
type chunk struct {
	table  *Table
	part   int
	format rowFormat
	data   []byte
	rows   int64
}

// pipe carries chunks from one reader to one writer per node.
type pipe struct {
	meter  *meter
	lanes  map[cluster.NodeID]chan chunk
	spare  chan []byte
	flight *semaphore.Weighted
	// sharers is how many pipes divide the budgets.
	sharers int
}

func newPipe(targets []cluster.NodeID, meter *meter, sharers int) *pipe {
	p := &pipe{
		meter: meter, sharers: sharers, lanes: map[cluster.NodeID]chan chunk{},
		spare: make(chan []byte, flightBudget/chunkBytes/sharers), flight: semaphore.NewWeighted(flightBudget),
	}
	for _, id := range targets {
		p.lanes[id] = make(chan chunk, laneDepth)
	}
	return p
}

func (p *pipe) weight(c chunk) int64 { return int64(min(cap(c.data)*p.sharers, flightBudget)) }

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
			header, trailer := c.format.frame()
			rows := io.MultiReader(bytes.NewReader(header), bytes.NewReader(c.data), bytes.NewReader(trailer))
			if _, err := conn.PgConn().CopyFrom(ctx, rows, copyStatement(c.table, c.table.target(c.part).Name, "FROM STDIN", c.format)); err != nil {
				return c.table.blame(nodes, c.part, err)
			}
			p.meter.wrote(c)
			p.flight.Release(p.weight(c))
			p.recycle(c.data)
			fault.At(ctx, fault.DuringCopy)
		}
	}
}

func (p *pipe) recycle(data []byte) {
	if cap(data) > chunkBytes {
		return
	}
	select {
	case p.spare <- data[:0]:
	default:
	}
}

func (p *pipe) buffer(size int) []byte {
	select {
	case data := <-p.spare:
		if cap(data) == size {
			return data
		}
	default:
	}
	return make([]byte, 0, size)
}

func copyStatement(t *Table, name sqltext.Name, direction string, format rowFormat) string {
	columns := sqltext.Idents(catalog.ColumnNames(t.Def.StoredColumns()))
	return "COPY " + name.String() + " (" + columns + ") " + direction + " (FORMAT " + format.name() + ")"
}

// read sends all rows of one source down the pipe.
func (p *pipe) read(ctx context.Context, conn *cluster.Conn, src source) error {
	hasher, err := src.hasher(conn)
	if err != nil {
		return err
	}
	first, end := src.parts()
	d := &dealer{
		ctx: ctx, pipe: p, table: src.Table, format: formatOf(src.Def), hasher: hasher, keyColumn: src.columnIndex(src.Key),
		first: first, filling: make([]chunk, end-first),
		size: p.meter.chunkSize(min(chunkBytes, fillBudget/p.sharers/(end-first))),
	}
	p.meter.began(src)
	if _, err := conn.PgConn().CopyTo(ctx, d, copyStatement(src.Table, src.name(), "TO STDOUT", d.format)); err != nil {
		return err
	}
	for i := range d.filling {
		if err := d.flush(i); err != nil {
			return err
		}
	}
	return p.meter.read(ctx, d.unmetered)
}

// dealer deals the rows of one COPY to their parts' chunks, without decoding any value.
type dealer struct {
	ctx       context.Context //nolint:containedctx // io.Writer has no other way to take one
	pipe      *pipe
	table     *Table
	format    rowFormat
	hasher    *shardkey.Hasher
	keyColumn int
	first     int
	filling   []chunk
	size      int
	unmetered int64
}

// Write takes one message of the COPY, which is one row.
func (d *dealer) Write(message []byte) (int, error) {
	row := d.format.row(message)
	if row == nil {
		return len(message), nil
	}
	first, end := 0, len(d.filling)
	if d.hasher != nil {
		part, err := d.format.shard(d.hasher, row, d.keyColumn)
		if err != nil {
			return 0, err
		}
		first, end = part, part+1
	}
	for i := first; i < end; i++ {
		if err := d.add(i, row); err != nil {
			return 0, err
		}
	}
	if d.unmetered++; d.unmetered < d.pipe.meter.stride {
		return len(message), nil
	}
	rows := d.unmetered
	d.unmetered = 0
	return len(message), d.pipe.meter.read(d.ctx, rows)
}

func (d *dealer) add(i int, row []byte) error {
	c := &d.filling[i]
	if len(c.data)+len(row) > d.size {
		if err := d.flush(i); err != nil {
			return err
		}
	}
	if c.data == nil {
		c.data = d.pipe.buffer(max(d.size, len(row)))
	}
	c.data = append(c.data, row...)
	if c.rows++; len(c.data) >= d.size {
		return d.flush(i)
	}
	return nil
}

func (d *dealer) flush(i int) error {
	c := d.filling[i]
	if c.rows == 0 {
		return nil
	}
	d.filling[i] = chunk{}
	c.table, c.part, c.format = d.table, d.first+i, d.format
	if err := d.pipe.flight.Acquire(d.ctx, d.pipe.weight(c)); err != nil {
		return err
	}
	select {
	case d.pipe.lanes[d.table.target(c.part).Node] <- c:
		return nil
	case <-d.ctx.Done():
		return context.Cause(d.ctx)
	}
}
