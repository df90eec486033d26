package mover

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pglogrepl"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/lockwait"
	"github.com/shardhelm/shardhelm/internal/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	noLimit        = pglogrepl.LSN(math.MaxUint64)
	reconnectPause = 500 * time.Millisecond
)

var (
	errPaused   = errors.New("paused")
	errSlotLost = errors.New("the replication slot was dropped or invalidated, so changes may have been missed")
)

// stream is the changes of all sources on one node. Its name is also its slot's and its publication's.
type stream struct {
	run     *jobs.Run
	name    string
	node    cluster.Node
	sources []source
	targets []cluster.NodeID

	changes atomic.Int64
	// moved is raised when a position below changes.
	moved jobs.Signal

	mu sync.Mutex
	// Every transaction that committed before read has been handed to its targets.
	read pglogrepl.LSN
	// debts holds the targets that have yet to commit some of that.
	debts map[cluster.NodeID]debt
	// No transaction that commits at or after limit is handed on.
	limit pglogrepl.LSN
}

// debt says that a target lacks nothing before from, and has been handed all up to until.
type debt struct{ from, until pglogrepl.LSN }

// confirmed returns the position before which every target has committed everything.
func (s *stream) confirmed() pglogrepl.LSN {
	s.mu.Lock()
	defer s.mu.Unlock()
	position := s.read
	for _, d := range s.debts {
		position = min(position, d.from)
	}
	return position
}

func (s *stream) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	s.moved.Raise()
}

// advance records that all before a position has been read, the last of it for the given targets.
func (s *stream) advance(position pglogrepl.LSN, owing ...cluster.NodeID) {
	s.update(func() {
		for _, id := range owing {
			d, owes := s.debts[id]
			if !owes {
				d.from = s.read
			}
			s.debts[id] = debt{from: d.from, until: position}
		}
		s.read = max(s.read, position)
	})
}

// settle records that a target has committed all up to a position.
func (s *stream) settle(id cluster.NodeID, position pglogrepl.LSN) {
	s.update(func() {
		if d := s.debts[id]; d.until > position {
			s.debts[id] = debt{from: position, until: d.until}
		} else {
			delete(s.debts, id)
		}
	})
}

func (s *stream) setLimit(limit pglogrepl.LSN) { s.update(func() { s.limit = limit }) }

func (s *stream) admits(commit pglogrepl.LSN) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return commit < s.limit
}

// await returns once every target has committed everything before a position.
func (s *stream) await(ctx context.Context, position pglogrepl.LSN) error {
	for {
		next := s.moved.Next()
		if s.confirmed() >= position {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-next:
		}
	}
}

// emitMarker commits a message on the source. That flushes all earlier commits, and tells the targets to hurry.
func (s *stream) emitMarker(ctx context.Context) (pglogrepl.LSN, error) {
	position, err := cluster.Ask(ctx, s.run.Cluster, s.node, func(q *queries.Queries) (int64, error) { return q.EmitMarker(ctx, s.name) })
	return pglogrepl.LSN(position), err
}

// follow replays changes until ctx ends. It waits for nodes that are away, and aborts the job at any other error.
func (s *stream) follow(ctx context.Context) {
	for noted := ""; s.run.Yield(ctx) == nil; {
		err := s.replay(ctx)
		switch {
		case ctx.Err() != nil || errors.Is(err, errPaused):
			continue
		case !lockwait.Passing(err) && !cluster.HasCode(err, pgerrcode.ObjectInUse):
			s.run.Abort(err)
			return
		}
		if reason := cluster.Describe(err); reason != noted {
			s.run.Note("Streaming was interrupted: %s", reason)
			noted = reason
		}
		s.run.Update(func(p *jobs.Progress) { p.Lag.Interrupted = noted })
		_ = cluster.Pause(ctx, reconnectPause)
	}
}

// replay is one connection to the slot, and one to each target node.
func (s *stream) replay(ctx context.Context) error {
	if err := s.claimSlot(ctx); err != nil {
		return err
	}
	wanted := []jobs.Wanted{{Node: s.node, Session: cluster.Session{Replication: true}}}
	for _, id := range s.targets {
		wanted = append(wanted, jobs.Wanted{Node: s.run.Nodes.Get(id)})
	}
	conns, err := s.run.ConnectAll(ctx, wanted...)
	if err != nil {
		return err
	}
	defer cluster.ReleaseAll(ctx, conns...)
	r := newReader(s, conns[0])
	for _, conn := range conns[1:] {
		if r.appliers[conn.Node.ID], err = newApplier(ctx, s, conn, r.room); err != nil {
			return conn.Node.Wrap(err)
		}
	}
	// What was read but not committed will be read again.
	start := s.confirmed()
	s.update(func() { s.read, s.debts = start, map[cluster.NodeID]debt{} })
	s.run.Update(func(p *jobs.Progress) { p.Lag.Interrupted = "" })

	group, replaying := errgroup.WithContext(ctx)
	for _, a := range r.appliers {
		group.Go(func() error { return a.run(replaying) })
	}
	group.Go(func() error { return s.node.Wrap(r.run(replaying)) })
	return group.Wait()
}

// claimSlot checks that the slot is sound, and ends a connection to it that outlived our end of it.
func (s *stream) claimSlot(ctx context.Context) error {
	_, err := cluster.Ask(ctx, s.run.Cluster, s.node, func(q *queries.Queries) (queries.GetSlotRow, error) {
		slot, err := q.GetSlot(ctx, s.name)
		if cluster.NoRows(err) || err == nil && slot.Lost {
			err = fmt.Errorf("%w (%s)", errSlotLost, s.name)
		}
		return slot, err
	})
	if err != nil {
		return err
	}
	// On a connection of the job's, so that an owner who has been replaced ends nobody's.
	return s.run.On(ctx, s.node, func(conn *cluster.Conn) error { return conn.Q.EndSlotUser(ctx, s.name) })
}

// forget returns the statement that removes a target's position in the stream.
func (s *stream) forget() string {
	return "DELETE FROM shardhelm.streams WHERE name = " + sqltext.Literal(s.name)
}
