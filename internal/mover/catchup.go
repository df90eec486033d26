package mover

import (
	"context"
	"time"

	"github.com/shardhelm/shardhelm/internal/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sqltext"
)

// The lag counts as near zero once a drain is as quick as quickDrain. A busy
// cluster that cannot get there is given more with each try, up to slowDrain.
const (
	quickDrain = 50 * time.Millisecond
	slowDrain  = 500 * time.Millisecond
)

// Follow starts replaying changes, if that has not begun. It goes on until Close or Handover.
func (m *Mover) Follow() {
	for _, s := range m.streams {
		s.setLimit(noLimit)
	}
	m.following.Do(func() {
		m.mark(jobs.CellStreaming)
		for _, s := range m.streams {
			m.running.Go(func() { s.follow(m.life) })
		}
	})
}

// CatchUp returns once the lag is near zero.
func (m *Mover) CatchUp(ctx context.Context) error {
	m.Follow()
	m.run.Say("Replaying the changes that were made meanwhile.")
	for enough := quickDrain; ; enough = min(2*enough, slowDrain) {
		began := time.Now()
		if err := m.Drain(ctx); err != nil || time.Since(began) <= enough {
			return err
		}
	}
}

// Drain returns once the targets have every change that was committed before the call.
func (m *Mover) Drain(ctx context.Context) error {
	return m.eachStream(ctx, func(ctx context.Context, s *stream) error {
		marker, err := s.emitMarker(ctx)
		if err != nil {
			return err
		}
		return s.await(ctx, marker)
	})
}

// Handover stops replaying after the last drain, and returns what the targets
// must run in the transaction that makes them live. If that does not commit,
// Follow goes on; if it does, nobody can replay a change on them again.
func (m *Mover) Handover() []fanout.Unit {
	var units []fanout.Unit
	for _, s := range m.streams {
		s.setLimit(0)
		for _, id := range s.targets {
			units = append(units, fanout.Plain(id, s.forget(), "SELECT shardhelm.drop_finders("+sqltext.Literal(s.name)+")"))
		}
	}
	return units
}
