package mover

import "bytes"

const (
	// largestChunk is large because each COPY costs a server about as much as 3,000 narrow rows do.
	largestChunk = 2 << 20
	// fillBudget bounds all the chunks that are being filled.
	fillBudget = 24 << 20
)

// batch is some rows of one part, as COPY prints them.
type batch struct {
	data bytes.Buffer
	rows int64
}

// batcher gathers the rows of some parts, and sends each part's in batches, in order.
type batcher struct {
	// A batch is sent once it has full bytes, or earlier to keep all of them within budget.
	full, budget int
	send         func(part int, b batch) error

	filling []batch
	held    int
	// turn is the part that is next to be sent early. Taking turns staggers
	// the batches, so that each goes at twice their average size.
	turn int
}

func (b *batcher) add(part int, row []byte) error {
	filling := &b.filling[part]
	filling.data.Write(row)
	filling.rows++
	if b.held += len(row); filling.data.Len() >= b.full {
		if err := b.flush(part); err != nil {
			return err
		}
	}
	return b.shrinkTo(b.budget)
}

// finish sends what is left.
func (b *batcher) finish() error { return b.shrinkTo(0) }

func (b *batcher) shrinkTo(limit int) error {
	for ; b.held > limit; b.turn = (b.turn + 1) % len(b.filling) {
		if err := b.flush(b.turn); err != nil {
			return err
		}
	}
	return nil
}

func (b *batcher) flush(part int) error {
	full := b.filling[part]
	if full.rows == 0 {
		return nil
	}
	b.filling[part], b.held = batch{}, b.held-full.data.Len()
	return b.send(part, full)
}
