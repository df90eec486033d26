package mover

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// The lag counts as near zero once a drain is as quick as quickDrain. A busy
// cluster that cannot get there is given more with each try, up to slowDrain.
const (
	quickDrain = 50 * time.Millisecond
	slowDrain  = 500 * time.Millisecond
)

// StartReplay starts replaying changes, if that has not begun. It goes on until Close or Handover.
func (m *Mover) StartReplay() {
	for _, s := range m.streams {
		s.update(func() { s.limit, s.handedOver = noLimit, false })
	}
	m.replaying.Do(func() {
		m.mark(jobs.CellStreaming)
		for _, s := range m.streams {
			m.running.Go(func() { s.follow(m.lifetime) })
		}
	})
}

// CatchUp returns once the lag is near zero.
func (m *Mover) CatchUp(ctx context.Context) error {
	m.StartReplay()
	m.run.SetActivity("Replaying the changes that were made meanwhile.")
	for enough := quickDrain; ; enough = min(2*enough, slowDrain) {
		began := time.Now()
		if err := m.Drain(ctx); err != nil || time.Since(began) <= enough {
			return err
		}
	}
}

// Drain returns once the targets have every change that was committed before the call.
func (m *Mover) Drain(ctx context.Context) error {
	return m.eachStream(ctx, func(ctx context.Context, s *stream) error { return s.drain(ctx) })
}

// Handover stops replaying after the last drain, and returns what the targets
// must run in the transaction that makes them live. That fails on a target which
// lacks what was drained. If the transaction does not commit,
// StartReplay goes on; if it does, nobody can replay a change on them again.
func (m *Mover) Handover() []fanout.Unit {
	var units []fanout.Unit
	for _, s := range m.streams {
		var drained pglogrepl.LSN
		s.update(func() { s.limit, s.handedOver, drained = 0, true, s.drained })
		end := fmt.Sprintf("SELECT shardhelm.end_stream(%s, %d)", sqltext.Literal(s.name), uint64(drained))
		for _, id := range s.targets {
			units = append(units, fanout.UnitOn(id, end, s.dropLookupIndexes()))
		}
	}
	return units
}

func (s *stream) dropLookupIndexes() string {
	return "SELECT shardhelm.drop_finders(" + sqltext.Literal(s.name) + ")"
}
