package mover

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
)

// ErrMismatch says that a target's rows are not its source's.
var ErrMismatch = errors.New("the copy differs from its source")

const maxMismatches = 5

// Verify compares every part with its source as of one position in the stream, while writes go on.
func (m *Mover) Verify(ctx context.Context) error {
	m.StartReplay()
	fault.At(ctx, fault.BeforeVerify)
	return retrySnapshot(ctx, m.run, func() error {
		v := &verification{Mover: m, sources: map[topology.NodeID]*cluster.Conn{}, targets: map[topology.NodeID]*cluster.Conn{}}
		// The sources stay locked to the end, since a replayed TRUNCATE would empty a target under its snapshot.
		defer v.release(ctx)
		if err := v.align(ctx); err != nil {
			return err
		}
		m.run.SetActivity("Comparing every shard with its source.")
		return v.compare(ctx)
	})
}

// verification holds a transaction on each source and target node, which all see the same changes.
type verification struct {
	*Mover
	mu               sync.Mutex
	sources, targets map[topology.NodeID]*cluster.Conn
}

// align stops each stream exactly at a snapshot of its source, for as long as the targets need to take theirs.
func (v *verification) align(ctx context.Context) error {
	for _, s := range v.streams {
		s.setLimit(0)
		defer s.setLimit(noLimit)
	}
	err := v.eachStream(ctx, func(ctx context.Context, s *stream) error {
		taken, err := s.takeSnapshot(ctx, s.checkSlot())
		if err != nil {
			return err
		}
		v.mu.Lock()
		v.sources[s.node.ID] = taken.Conn
		v.mu.Unlock()
		v.run.SetActivity("Replaying changes up to the snapshot that will be compared.")
		s.setLimit(taken.position)
		s.requestHeartbeat()
		return s.await(ctx, taken.position)
	})
	if err != nil {
		return err
	}
	if err := v.connectTargets(ctx); err != nil {
		return err
	}
	for _, conn := range v.targets {
		if err := conn.Run(ctx, beginReading[0], beginReading[1], "SELECT"); err != nil {
			return err
		}
	}
	return nil
}

// connectTargets checks each target's position too. Its applier may not have noticed a failover yet, and the comparison would
// then blame the copy.
func (v *verification) connectTargets(ctx context.Context) error {
	for _, s := range v.streams {
		for _, id := range s.targets {
			if v.targets[id] == nil {
				conn, err := v.run.Connect(ctx, v.run.Nodes.Get(id), cluster.Session{})
				if err != nil {
					return err
				}
				v.targets[id] = conn
			}
			if err := s.checkTarget(ctx, v.targets[id]); err != nil {
				return v.targets[id].Node.Wrap(err)
			}
		}
	}
	return nil
}

func (v *verification) release(ctx context.Context) {
	for _, conns := range []map[topology.NodeID]*cluster.Conn{v.sources, v.targets} {
		for _, conn := range conns {
			conn.Release(ctx)
		}
	}
}

func (v *verification) compare(ctx context.Context) error {
	want, have := map[*Table][]Digest{}, map[*Table][]Digest{}
	for _, t := range v.tables {
		want[t], have[t] = make([]Digest, len(t.Cells)), make([]Digest, len(t.Cells))
	}
	group, reading := errgroup.WithContext(ctx)
	for _, conn := range v.sources {
		group.Go(func() error {
			return v.digest(reading, conn, want, func(t *Table) []Location { return t.Sources }, (*Table).digestSource)
		})
	}
	for _, conn := range v.targets {
		group.Go(func() error {
			return v.digest(reading, conn, have, func(t *Table) []Location { return t.Targets }, (*Table).digestTarget)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	var mismatches []error
	var rows int64
	for _, t := range v.tables {
		for part, cell := range t.Cells {
			if rows += have[t][part].Rows; want[t][part] == have[t][part] {
				continue
			}
			err := v.run.Fail(cell, t.wrapError(v.run.Nodes, part, fmt.Errorf("%w. %s", ErrMismatch, have[t][part].DescribeDifference(want[t][part]))))
			if len(mismatches) < maxMismatches {
				mismatches = append(mismatches, err)
			}
		}
	}
	if len(mismatches) == 0 {
		v.run.Note("Verified %d rows: every shard equals its source", rows)
	}
	return errors.Join(mismatches...)
}

// digestReader is Table.digestSource or Table.digestTarget.
type digestReader func(t *Table, ctx context.Context, conn *cluster.Conn, index int) (first int, digests []Digest, err error)

// digest reads the sources or the targets on one node, and adds their digests to those of their parts.
func (v *verification) digest(ctx context.Context, conn *cluster.Conn, into map[*Table][]Digest, side func(*Table) []Location, read digestReader) error {
	for _, t := range v.tables {
		for index, place := range side(t) {
			if place.Node != conn.Node.ID {
				continue
			}
			if err := v.run.WaitWhilePaused(ctx); err != nil {
				return err
			}
			first, digests, err := read(t, ctx, conn, index)
			if err != nil {
				return conn.Node.Wrap(err)
			}
			v.mu.Lock()
			for i, d := range digests {
				into[t][first+i].add(d)
			}
			v.mu.Unlock()
		}
	}
	return nil
}
