package mover

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
)

// dealer deals the rows of one COPY to their parts, without decoding any value.
type dealer struct {
	batcher
	format    rowFormat
	hasher    *shardkey.Hasher
	keyColumn int
	// count is told of every stride rows.
	count             func(rows int64) error
	stride, uncounted int64
}

func newDealer(ctx context.Context, p *pipe, src source, hasher *shardkey.Hasher) *dealer {
	first, end := src.parts()
	format := formatOf(src.Def)
	return &dealer{
		batcher: batcher{
			filling: make([]batch, end-first), full: p.meter.chunkSize(largestChunk), budget: fillBudget / p.sharers,
			send: func(part int, b batch) error {
				return p.send(ctx, chunk{batch: b, table: src.Table, part: first + part, format: format})
			},
		},
		format: format, hasher: hasher, keyColumn: src.columnIndex(src.TargetKey.Column),
		count: func(rows int64) error { return p.meter.read(ctx, rows) }, stride: p.meter.stride,
	}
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
	for part := first; part < end; part++ {
		if err := d.add(part, row); err != nil {
			return 0, err
		}
	}
	if d.uncounted++; d.uncounted < d.stride {
		return len(message), nil
	}
	d.uncounted = 0
	return len(message), d.count(d.stride)
}

func (d *dealer) close() error {
	if err := d.finish(); err != nil {
		return err
	}
	return d.count(d.uncounted)
}
