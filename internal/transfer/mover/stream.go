package mover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pglogrepl"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	noLimit        = pglogrepl.LSN(math.MaxUint64)
	reconnectPause = 500 * time.Millisecond
)

var (
	errPaused   = errors.New("paused")
	errSlotLost = errors.New("the replication slot was dropped, invalidated or lost in a failover, so changes may have been missed")
)

// stream is the changes of all sources on one node. Its name is also its slot's and its publication's.
type stream struct {
	run     *jobs.Run
	name    string
	node    cluster.Node
	sources []source
	targets []topology.NodeID
	// queueBudget is its share of the constant.
	queueBudget int64

	changes atomic.Int64

	// heartbeatPrefix tells this stream's heartbeats from those of the job's earlier owners, and heartbeats numbers them.
	heartbeatPrefix string
	heartbeats      atomic.Int64
	heartbeatWanted chan struct{}

	// moved is raised when a position below changes.
	moved jobs.Signal

	mu sync.Mutex
	// Every transaction that committed before read has been handed to its targets.
	read pglogrepl.LSN
	// backlogs holds the targets that have yet to commit some of those transactions.
	backlogs map[topology.NodeID]backlog
	// No transaction that commits at or after limit is handed on.
	limit pglogrepl.LSN
	// recorded holds, for each target, a position that it is known to have committed.
	recorded map[topology.NodeID]pglogrepl.LSN
	// lastHeartbeat is the latest that has been read, and drained the end of the one that the last drain waited for.
	lastHeartbeat heartbeat
	drained       pglogrepl.LSN
	// handedOver says that a cutover is removing the targets' positions.
	handedOver bool
}

// backlog says that a target has committed everything before from, and has been handed everything up to until.
type backlog struct{ from, until pglogrepl.LSN }

// confirmed returns the position before which every target has committed everything.
func (s *stream) confirmed() pglogrepl.LSN {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.confirmedLocked()
}

func (s *stream) confirmedLocked() pglogrepl.LSN {
	position := s.read
	for _, d := range s.backlogs {
		position = min(position, d.from)
	}
	return position
}

// recordedEverywhere returns the position up to which the slot may be confirmed.
func (s *stream) recordedEverywhere() pglogrepl.LSN {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Min(slices.Collect(maps.Values(s.recorded)))
}

func (s *stream) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	s.moved.Raise()
}

// advance records that everything before a position has been read. The last transaction was handed to the given targets.
func (s *stream) advance(position pglogrepl.LSN, receivers ...topology.NodeID) {
	s.update(func() {
		for _, id := range receivers {
			d, behind := s.backlogs[id]
			if !behind {
				d.from = s.read
			}
			s.backlogs[id] = backlog{from: d.from, until: position}
		}
		s.read = max(s.read, position)
	})
}

// markCommitted records that a target has committed all up to a position.
func (s *stream) markCommitted(id topology.NodeID, position pglogrepl.LSN) {
	s.update(func() {
		s.recorded[id] = position
		if d := s.backlogs[id]; d.until > position {
			s.backlogs[id] = backlog{from: position, until: d.until}
		} else {
			delete(s.backlogs, id)
		}
	})
}

func (s *stream) setLimit(limit pglogrepl.LSN) { s.update(func() { s.limit = limit }) }

func (s *stream) admits(commit pglogrepl.LSN) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return commit < s.limit
}

// until returns once a condition on the stream's positions holds. The condition is called under the mutex.
func (s *stream) until(ctx context.Context, holds func() bool) error {
	for {
		next := s.moved.Next()
		s.mu.Lock()
		done := holds()
		s.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-next:
		}
	}
}

// await returns once every target has committed everything before a position.
func (s *stream) await(ctx context.Context, position pglogrepl.LSN) error {
	return s.until(ctx, func() bool { return s.confirmedLocked() >= position })
}

// drain returns once every target has committed a heartbeat that was sent after the call.
func (s *stream) drain(ctx context.Context) error {
	wanted := s.requestHeartbeat()
	var end pglogrepl.LSN
	err := s.until(ctx, func() bool {
		if end = s.lastHeartbeat.end; s.lastHeartbeat.number < wanted {
			return false
		}
		s.drained = end
		return true
	})
	if err != nil {
		return err
	}
	return s.await(ctx, end)
}

func (s *stream) isHandedOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.handedOver
}

// follow replays changes until ctx ends. It waits for nodes that are unreachable, and aborts the job at any other error.
func (s *stream) follow(ctx context.Context) {
	for noted := ""; s.run.WaitWhilePaused(ctx) == nil; {
		err := s.replay(ctx)
		switch {
		case ctx.Err() != nil || errors.Is(err, errPaused):
			continue
		case s.isHandedOver():
			// The positions are gone if the cutover commits. If it does not, the next connection meets any real error again.
			_ = s.until(ctx, func() bool { return !s.handedOver })
			continue
		case !lockwait.IsRetryable(err) && !pgerr.HasCode(err, pgerrcode.ObjectInUse):
			s.run.Abort(fmt.Errorf("replay changes: %w", err))
			return
		}
		if reason := pgerr.Describe(err); reason != noted {
			s.run.Note("Streaming was interrupted: %s", reason)
			noted = reason
		}
		s.run.Update(func(p *jobs.Progress) { p.Lag.Interrupted = noted })
		_ = cluster.Sleep(ctx, reconnectPause)
	}
}

// replay is one connection to the slot, and one to each target node.
func (s *stream) replay(ctx context.Context) error {
	// A connection to the slot may have outlived our end of it. It is ended on a
	// connection of the job's, so that an owner who has been replaced cannot end its successor's.
	if err := s.run.On(ctx, s.node, func(conn *cluster.Conn) error { return conn.Q.EndSlotUser(ctx, s.name) }); err != nil {
		return err
	}
	wanted := []jobs.ConnRequest{{Node: s.node, Session: cluster.Session{Replication: true}}}
	for _, id := range s.targets {
		wanted = append(wanted, jobs.ConnRequest{Node: s.run.Nodes.Get(id)})
	}
	conns, err := s.run.ConnectAll(ctx, wanted...)
	if err != nil {
		return err
	}
	defer cluster.ReleaseAll(ctx, conns...)

	r, err := s.resume(ctx, conns[0], conns[1:])
	if err != nil {
		return err
	}
	s.run.Update(func(p *jobs.Progress) { p.Lag.Interrupted = "" })
	group, replaying := errgroup.WithContext(ctx)
	for _, a := range r.appliers {
		group.Go(func() error { return a.run(replaying) })
	}
	group.Go(func() error { return s.node.Wrap(r.run(replaying)) })
	group.Go(func() error { return r.sendHeartbeats(replaying) })
	return group.Wait()
}

// resume starts from the positions that the nodes have now. What the console remembers of them may no longer be true.
func (s *stream) resume(ctx context.Context, source *cluster.Conn, targets []*cluster.Conn) (*reader, error) {
	slot, err := s.readSlot(ctx)
	if pgerr.IsNoRows(err) || err == nil && slot.Lost {
		err = s.node.Wrap(fmt.Errorf("%w (%s)", errSlotLost, s.name))
	}
	if err != nil {
		return nil, err
	}
	start := pglogrepl.LSN(slot.ConfirmedPosition)
	r, backlogs, recorded := newReader(s, source), map[topology.NodeID]backlog{}, map[topology.NodeID]pglogrepl.LSN{}
	for _, conn := range targets {
		a, err := newApplier(ctx, s, conn, r.queueSpace, start)
		if err != nil {
			return nil, conn.Node.Wrap(err)
		}
		r.appliers[conn.Node.ID], recorded[conn.Node.ID] = a, start
		if a.resumed.lsn > start {
			r.ahead, backlogs[conn.Node.ID] = append(r.ahead, a), backlog{from: start, until: a.resumed.lsn}
		}
	}
	if slices.ContainsFunc(r.ahead, func(a *applier) bool { return a.resumed.lsn > pglogrepl.LSN(slot.CurrentPosition) }) {
		return nil, s.node.Wrap(errSourceWentBack)
	}
	if r.copiedAt, err = s.laterCopies(ctx, targets, start); err != nil {
		return nil, err
	}
	r.acknowledged = start
	s.update(func() { s.read, s.backlogs, s.recorded = start, backlogs, recorded })
	return r, nil
}

func (s *stream) readSlot(ctx context.Context) (queries.GetSlotRow, error) {
	return cluster.Query(ctx, s.run.Cluster, s.node, func(q *queries.Queries) (queries.GetSlotRow, error) { return q.GetSlot(ctx, s.name) })
}
