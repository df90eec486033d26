package mover

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestBatcherSendsEveryRowOnceWithinItsBudget(t *testing.T) {
	for seed := range byte(20) {
		source := rand.NewChaCha8([32]byte{seed})
		random := rand.New(source)
		parts, longestRow := 1+random.IntN(40), 1+random.IntN(6<<10)
		want, got := make([][]byte, parts), make([][]byte, parts)
		const rows = 300
		var counted int64
		b := batcher{filling: make([]batch, parts), full: 1 + random.IntN(16<<10), budget: 1 + random.IntN(80<<10)}
		b.send = func(part int, sent batch) error {
			if got[part], counted = append(got[part], sent.data.Bytes()...), counted+sent.rows; len(got[part]) != len(want[part]) {
				t.Errorf("seed %d: a batch of part %d does not end with its last row", seed, part)
			}
			return nil
		}
		for range rows {
			// Skewed, as keys are.
			part, row := random.IntN(1+random.IntN(parts)), make([]byte, 1+random.IntN(longestRow))
			_, _ = source.Read(row)
			want[part] = append(want[part], row...)
			if err := b.add(part, row); err != nil {
				t.Fatal(err)
			}
			held := 0
			for i := range want {
				held += len(want[i]) - len(got[i])
			}
			if held > b.budget || len(want[part])-len(got[part]) >= b.full {
				t.Fatalf("seed %d: %d bytes are held, with a budget of %d and batches of %d", seed, held, b.budget, b.full)
			}
		}
		if err := b.finish(); err != nil || counted != rows {
			t.Fatalf("seed %d: %d of %d rows were sent: %v", seed, counted, rows, err)
		}
		for part := range want {
			if !bytes.Equal(got[part], want[part]) {
				t.Fatalf("seed %d: part %d got other bytes than were added", seed, part)
			}
		}
	}
}
