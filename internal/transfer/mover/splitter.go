package mover

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
)

// splitter sends each row of one COPY to its part, without decoding any value.
type splitter struct {
	batcher
	format    rowFormat
	hasher    *shardkey.Hasher
	keyColumn int
	// count is called after every rowsPerCount rows.
	count                   func(rows int64) error
	rowsPerCount, uncounted int64
}

func newSplitter(ctx context.Context, p *pipe, src source, hasher *shardkey.Hasher, budget int) *splitter {
	first, end := src.parts()
	format := formatOf(src.Def)
	d := &splitter{
		batcher: batcher{
			filling: make([]batch, end-first), budget: budget,
			send: func(part int, b batch) error {
				return p.send(ctx, chunk{batch: b, table: src.Table, part: first + part, format: format})
			},
		},
		format: format, hasher: hasher, keyColumn: src.columnIndex(src.TargetKey.Column),
	}
	d.rowsPerCount, d.full = p.progress.pace()
	d.count = func(rows int64) error {
		err := p.progress.read(ctx, rows)
		d.rowsPerCount, d.full = p.progress.pace()
		return err
	}
	return d
}

// Write takes one message of the COPY, which is one row.
func (d *splitter) Write(message []byte) (int, error) {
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
	if d.uncounted++; d.uncounted < d.rowsPerCount {
		return len(message), nil
	}
	d.uncounted = 0
	return len(message), d.count(d.rowsPerCount)
}

func (d *splitter) close() error {
	if err := d.finish(); err != nil {
		return err
	}
	return d.count(d.uncounted)
}
