// Package lockwait keeps a job from blocking the application for long: it bounds the sum of all lock waits in one attempt,
// names the blocking sessions, and backs off between attempts.
package lockwait

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// blockersKeptFor is how long blockers stay in view after a wait, which may have ended only because the attempt is failing.
	blockersKeptFor = 2 * time.Second
	// earlierBlockersKeptFor is how long an attempt has to meet the blockers of the one before it again.
	earlierBlockersKeptFor = 5 * time.Second
	fastestPoll            = 10 * time.Millisecond
	slowestPoll            = 100 * time.Millisecond
	// silenceLimit is how long a node may fail to answer samples before the attempt is ended.
	silenceLimit = 10 * time.Second
	// laneSilenceLimit is the shorter limit for a worker with a lane, since the other lanes hold locks meanwhile.
	laneSilenceLimit = 1500 * time.Millisecond
	maxBlockers      = 20
)

// ErrTimeout ends an attempt that has used up its budget for lock waits, or is part of a deadlock.
var ErrTimeout = errors.New("lock timeout")

// Watch samples the lock waits of some connections.
//
// PostgreSQL's lock_timeout bounds each wait alone. Thirty shards that each
// wait just under it would keep the router locked thirty times as long.
type Watch struct {
	run    *jobs.Run
	ctx    context.Context
	end    context.CancelCauseFunc
	budget time.Duration
	polls  sync.WaitGroup

	mu          sync.Mutex
	pids        map[topology.NodeID][]int32
	links       []string
	hasLane     map[topology.NodeID]bool
	working     map[topology.NodeID]map[int32][]jobs.Cell
	waits       map[topology.NodeID][]queries.ListWaitsRow
	lastWaits   []jobs.Wait
	contested   Lock
	spent       time.Duration
	lastCounted time.Time
	// shownUntil is when the blockers that the job shows go out of view. It is zero if there are none.
	shownUntil time.Time
}

// Lock is a lock on a table of the coordinator.
type Lock struct {
	// Table is its qualified name as SQL.
	Table string
	Mode  Mode
}

// Start returns a watch, and a context that it ends with ErrTimeout once the
// waits add up to budget. With a budget of 0 it only shows them.
func Start(ctx context.Context, run *jobs.Run, budget time.Duration) (context.Context, *Watch) {
	w := &Watch{
		run: run, budget: budget,
		pids:    map[topology.NodeID][]int32{},
		hasLane: map[topology.NodeID]bool{},
		working: map[topology.NodeID]map[int32][]jobs.Cell{},
		waits:   map[topology.NodeID][]queries.ListWaitsRow{},
	}
	w.ctx, w.end = context.WithCancelCause(ctx)
	return w.ctx, w
}

// Budget returns how long all lock waits together may take.
func (w *Watch) Budget() time.Duration { return w.budget }

// Add watches a connection.
func (w *Watch) Add(conn *cluster.Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addLaneNode(conn.Node)
	w.pids[conn.Node.ID] = append(w.pids[conn.Node.ID], int32(conn.PgConn().PID()))
}

// Expect watches a worker before the attempt has a connection to it.
func (w *Watch) Expect(node cluster.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addLaneNode(node)
}

func (w *Watch) addLaneNode(node cluster.Node) {
	w.watchNode(node)
	w.hasLane[node.ID] = true
}

// AddLinks watches the sessions that a connection to the coordinator opens through routers.
func (w *Watch) AddLinks(conn *cluster.Conn, workers []cluster.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.links = append(w.links, topology.LinkSessionPrefix+strconv.Itoa(int(conn.PgConn().PID())))
	for _, node := range workers {
		w.watchNode(node)
	}
}

// Working says which placements a connection is busy with, so that they can be shown as blocked.
func (w *Watch) Working(conn *cluster.Conn, cells []jobs.Cell) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.working[conn.Node.ID][int32(conn.PgConn().PID())] = cells
}

// Stop ends the watch and its context.
func (w *Watch) Stop() {
	w.end(context.Canceled)
	w.polls.Wait()
}

// Blockers returns the blocking sessions of the latest sample that had any.
func (w *Watch) Blockers() []jobs.Wait {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastWaits
}

func (w *Watch) watchNode(node cluster.Node) {
	if _, watched := w.working[node.ID]; !watched {
		w.working[node.ID] = map[int32][]jobs.Cell{}
		w.polls.Go(func() { w.poll(node) })
	}
}

func (w *Watch) poll(node cluster.Node) {
	interval := slowestPoll
	if w.budget > 0 {
		interval = min(max(w.budget/20, fastestPoll), slowestPoll)
	}
	for answered := time.Now(); cluster.Sleep(w.ctx, interval) == nil; {
		limit := w.silenceLimit(node)
		rows, err := w.sample(node, limit)
		switch {
		case err == nil:
			w.record(node, rows, time.Since(answered))
			answered = time.Now()
		case time.Since(answered) >= limit && pgerr.IsUnreachable(err):
			w.end(node.Wrap(pgerr.ErrUnresponsive))
		}
	}
}

func (w *Watch) silenceLimit(node cluster.Node) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.budget == 0 || node.ID == topology.CoordinatorID || !w.hasLane[node.ID] {
		return silenceLimit
	}
	return laneSilenceLimit
}

func (w *Watch) sample(node cluster.Node, limit time.Duration) ([]queries.ListWaitsRow, error) {
	w.mu.Lock()
	params := queries.ListWaitsParams{Pids: append([]int32{}, w.pids[node.ID]...), LinkNames: append([]string{}, w.links...)}
	w.mu.Unlock()
	// Canceling the query would close one of the control pool's connections, so after Stop the query gets a moment to finish.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), limit)
	defer cancel()
	defer context.AfterFunc(w.ctx, func() { time.AfterFunc(slowestPoll, cancel) })()
	return cluster.Query(ctx, w.run.Cluster, node, func(q *queries.Queries) ([]queries.ListWaitsRow, error) {
		if len(params.LinkNames) == 0 {
			if waiting, err := q.AnyWaits(ctx, params.Pids); err != nil || !waiting {
				return nil, err
			}
		}
		return q.ListWaits(ctx, params)
	})
}

func (w *Watch) record(node cluster.Node, rows []queries.ListWaitsRow, sinceLast time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(rows)+len(w.waits[node.ID]) == 0 && !w.blockersExpired() {
		return
	}
	// A deadlock counts only if two samples in a row show it, since LockAll may be about to end the wait by itself.
	deadlock := slices.ContainsFunc(rows, func(r queries.ListWaitsRow) bool {
		return r.Deadlock && slices.ContainsFunc(w.waits[node.ID], func(before queries.ListWaitsRow) bool {
			return before.Deadlock && before.BlockerPID == r.BlockerPID && before.Relation == r.Relation
		})
	})
	w.waits[node.ID] = rows
	w.showWaits(node, rows)
	if len(rows) == 0 || w.budget == 0 {
		return
	}
	if first := rows[0]; node.ID == topology.CoordinatorID && first.IsTable {
		w.contested = Lock{Table: first.Relation, Mode: ParseMode(first.Mode)}
	}
	// Waits on several nodes at once count once.
	w.spent += min(sinceLast, time.Since(w.lastCounted), slowestPoll)
	w.lastCounted = time.Now()
	// In a deadlock the attempt ends at once, before the server can choose the application's transaction as the victim.
	if w.spent >= w.budget || deadlock {
		w.end(ErrTimeout)
	}
}

func (w *Watch) blockersExpired() bool {
	return !w.shownUntil.IsZero() && time.Now().After(w.shownUntil)
}

func (w *Watch) showWaits(node cluster.Node, rows []queries.ListWaitsRow) {
	var waits []jobs.Wait
	for _, n := range w.run.Nodes {
		for _, row := range w.waits[n.ID] {
			waits = append(waits, jobs.Wait{
				Node: n.Name, Relation: row.Relation, Mode: row.Mode, PID: row.BlockerPID, Role: row.BlockerRole,
				Application: row.BlockerApplication, State: row.BlockerState, Query: script.MaskPasswords(row.BlockerQuery),
				Seconds: row.BlockerSeconds, Began: row.BlockerBegan,
			})
		}
	}
	// The oldest blocker is listed first, since it is the one that the operator should deal with.
	slices.SortStableFunc(waits, func(a, b jobs.Wait) int { return int(1000 * (b.Seconds - a.Seconds)) })
	waits = waits[:min(len(waits), maxBlockers)]
	expired := w.blockersExpired()
	if len(waits) > 0 {
		w.lastWaits, w.shownUntil = waits, time.Now().Add(blockersKeptFor)
	} else if expired {
		w.shownUntil = time.Time{}
	}
	w.run.Update(func(p *jobs.Progress) {
		if len(waits) > 0 || expired {
			p.Waits = waits
		}
		for pid, cells := range w.working[node.ID] {
			from, to := jobs.CellBlocked, jobs.CellRunning
			if slices.ContainsFunc(rows, func(r queries.ListWaitsRow) bool { return r.PID == pid }) {
				from, to = to, from
			}
			for _, cell := range cells {
				if p.Tables[cell.Table].States[cell.Shard] == from {
					p.Set(to, cell)
				}
			}
		}
	})
}
