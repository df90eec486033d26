package change

import "github.com/shardhelm/shardhelm/internal/sql/script"

// splitWrites finds the backfills that alone keep a BEGIN block from being one routed step.
type splitWrites struct {
	// found holds their indexes.
	found map[int]bool

	// The rest is about the current block.
	backfills              []int
	begun, routed, defines bool
}

func (w *splitWrites) add(index int, st script.Statement, e effect) {
	switch cmd := st.Command.(type) {
	case script.Begin:
		*w = splitWrites{found: w.found, begun: true}
	case script.Commit:
		if w.begun && w.routed && !w.defines {
			for _, backfill := range w.backfills {
				w.found[backfill] = true
			}
		}
		*w = splitWrites{found: w.found, begun: cmd.Chain}
	case script.Query:
		if w.routed = w.routed || e.reach == unprepared; e.reach == lanes {
			w.backfills = append(w.backfills, index)
		}
	default:
		w.routed, w.defines = w.routed || e.reach == unprepared, w.defines || e.reach == lanes || e.reach == alone
	}
}
