package mover

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	sampleInterval = 250 * time.Millisecond
	sampleTimeout  = 2 * time.Second
	maxHistory     = 240
	maxSamples     = 4096
)

// walSample is the time at which a source was seen to have reached a position. Lag in
// seconds is measured by these, so that it needs no two clocks to agree.
type walSample struct {
	at       time.Time
	position int64
}

// watchLag shows the lag, and aborts the job before retained WAL fills a source's disk.
func (m *Mover) watchLag(ctx context.Context) {
	samples := make([][]walSample, len(m.streams))
	for cluster.Sleep(ctx, sampleInterval) == nil {
		var lag jobs.Lag
		_ = m.readLimits(ctx) // the former ones hold meanwhile
		ceiling := m.limits.Load().WALBytes
		for i, s := range m.streams {
			slot, err := s.sampleSlot(ctx)
			if err != nil {
				continue // there is no slot yet, or the stream will report the error
			}
			if ceiling > 0 && slot.RetainedBytes > ceiling {
				m.run.Abort(s.node.Wrap(fmt.Errorf("the job made it retain %d MB of WAL, over the ceiling of %d MB",
					slot.RetainedBytes>>20, ceiling>>20)))
			}
			applied := max(slot.ConfirmedPosition, int64(s.confirmed()))
			samples[i] = outstanding(append(samples[i], walSample{time.Now(), slot.CurrentPosition}), applied)
			one := jobs.SourceLag{Node: s.node.Name, Bytes: max(0, slot.CurrentPosition-applied), RetainedBytes: slot.RetainedBytes}
			if len(samples[i]) > 0 {
				one.Seconds = time.Since(samples[i][0].at).Seconds()
			}
			lag.Seconds, lag.Bytes, lag.RetainedBytes = max(lag.Seconds, one.Seconds), lag.Bytes+one.Bytes, lag.RetainedBytes+one.RetainedBytes
			lag.Sources = append(lag.Sources, one)
		}
		if len(lag.Sources) > 0 {
			m.showLag(lag)
		}
	}
}

// readLimits takes up the limits that an operator has set since the job began.
func (m *Mover) readLimits(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	former := m.limits.Load()
	row, err := m.run.Cluster.Queries.GetTransferLimits(ctx, queries.GetTransferLimitsParams{JobID: m.run.ID, RowsPerSecond: former.RowsPerSecond, WALBytes: former.WALBytes})
	if err != nil {
		return m.run.Cluster.Coordinator().Wrap(err)
	}
	limits := new(Limits(row))
	m.limits.Store(limits)
	if limits.WALBytes > 0 {
		m.run.Update(func(p *jobs.Progress) { p.Limits = limits })
	}
	return nil
}

// sampleSlot also keeps the slot from timing out while the job copies, builds indexes or is paused.
func (s *stream) sampleSlot(ctx context.Context) (queries.GetSlotRow, error) {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	return cluster.Query(ctx, s.run.Cluster, s.node, func(q *queries.Queries) (queries.GetSlotRow, error) {
		slot, err := q.GetSlot(ctx, s.name)
		if err == nil && slot.IdleForLong && !slot.Lost {
			_ = q.TouchSlot(ctx, s.name) // it fails if the stream has just taken the slot
		}
		return slot, err
	})
}

// outstanding drops the samples that have been applied, and thins the rest if they are many.
func outstanding(samples []walSample, applied int64) []walSample {
	samples = slices.DeleteFunc(samples, func(s walSample) bool { return s.position <= applied })
	if len(samples) < maxSamples {
		return samples
	}
	for i := range len(samples) / 2 {
		samples[i] = samples[2*i]
	}
	return samples[:len(samples)/2]
}

func (m *Mover) showLag(lag jobs.Lag) {
	lag.Changes = m.Changes()
	m.run.Update(func(p *jobs.Progress) {
		lag.History = slices.Concat(p.Lag.History[max(0, len(p.Lag.History)-maxHistory+1):], []int64{lag.Bytes})
		lag.Interrupted = p.Lag.Interrupted
		p.Lag = lag
	})
}
