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
		taken, err := s.takeSnapshot(ctx, s.checkSlot(), cluster.Session{})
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
	extra, release, err := v.extraLanes(ctx)
	if err != nil {
		return err
	}
	defer release()
	group, reading := errgroup.WithContext(ctx)
	for id, conn := range v.sources {
		// A node that is a target too shares its lanes between the two.
		r := readers{run: v.run, first: conn, extra: extra[id]}
		if v.targets[id] != nil {
			r.extra /= 2
		}
		group.Go(func() error {
			return v.digest(reading, r, want, func(t *Table) []Location { return t.Sources }, (*Table).digestSource)
		})
	}
	for id, conn := range v.targets {
		r := readers{run: v.run, first: conn, extra: extra[id]}
		if v.sources[id] != nil {
			r.extra -= r.extra / 2
		}
		group.Go(func() error {
			return v.digest(reading, r, have, func(t *Table) []Location { return t.Targets }, (*Table).digestTarget)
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
func (v *verification) digest(ctx context.Context, r readers, into map[*Table][]Digest, side func(*Table) []Location, read digestReader) error {
	type place struct {
		table *Table
		index int
	}
	var places []place
	for _, t := range v.tables {
		for index, at := range side(t) {
			if at.Node == r.first.Node.ID {
				places, r.tables = append(places, place{t, index}), append(r.tables, at.Name)
			}
		}
	}
	return r.each(ctx, func(ctx context.Context, conn *cluster.Conn, i int) error {
		if err := v.run.WaitWhilePaused(ctx); err != nil {
			return err
		}
		first, digests, err := read(places[i].table, ctx, conn, places[i].index)
		v.mu.Lock()
		defer v.mu.Unlock()
		for part, d := range digests {
			into[places[i].table][first+part].add(d)
		}
		return err
	})
}
