// Package remote runs one client's transaction on the workers. It runs direct statements, answers the links of the client's
// session on the coordinator, gives each worker one pooled connection, and commits them all as one.
package remote

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/clustermap"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// Workers is what all transactions of one gateway share.
type Workers struct {
	Cluster *cluster.Cluster
	Maps    *clustermap.Source
	Pools   *pool.Pools

	OneWorkerCommits, TwoPhaseCommits atomic.Int64
}

// Settings are those of the client's settings that the workers follow.
type Settings struct {
	// Repeatable says that the client's transaction keeps one snapshot. Under READ COMMITTED it does not.
	Repeatable, Serializable bool
	// Links is the environment in which the links' statements run.
	Links *pool.Environment
}

// Statement is what the workers must know of the client's statement that the coordinator is running.
type Statement struct {
	// OwnSnapshot says that the statement only reads, and that none of its rows is fetched once it has ended.
	OwnSnapshot bool
	// Procedure says that the statement may commit by itself.
	Procedure bool
	// LockOn, if set, returns the strength of the statement's row locks on a table, or "" if that is not known.
	LockOn  func(table string) script.LockStrength
	Upserts []Upsert
	// UpsertEnvironment has those of the client's settings that an upsert's clause depends on.
	UpsertEnvironment *pool.Environment

	settings Settings
	serial   uint64
}

// Transaction is the workers' side of one client's transactions, one after the other.
type Transaction struct {
	*Workers
	// ctx lasts as long as the client's session.
	ctx   context.Context
	close context.CancelFunc
	// name is the application_name of its connections.
	name string

	// admitting holds a token while the transaction is being admitted to the pools.
	admitting chan struct{}
	// used says that End may have something to do.
	used atomic.Bool
	// news counts the times that the client may have learnt of another transaction's commit. latest is the worker that
	// its transaction has last sent a direct statement. Only the session changes them.
	news   uint64
	latest topology.NodeID

	// mu guards what follows. It is never held during a wait, and may be taken while a branch is locked.
	mu          sync.Mutex
	branches    map[topology.NodeID]*branch
	statement   Statement
	busySince   time.Time
	constraints []string
	requests    map[*request]bool
	// holding has each worker to which it holds, or is about to hold, a connection. It is true once it does.
	holding map[topology.NodeID]bool
	// admission is nil unless holding has a worker.
	admission *pool.Admission
	// failures holds each worker's latest error.
	failures map[topology.NodeID]*wire.Error
	plan     *commitPlan
}

// request is a request to the workers that is under way.
type request struct {
	// link is nil unless it comes from one.
	link   *Link
	began  time.Time
	cancel context.CancelCauseFunc
}

// NewTransaction returns the workers' side of the session that has the given process ID on the coordinator.
func (w *Workers) NewTransaction(ctx context.Context, pid uint32) *Transaction {
	t := &Transaction{
		Workers: w, name: topology.LinkSessionPrefix + strconv.Itoa(int(pid)) + topology.PooledSuffix, admitting: make(chan struct{}, 1),
		branches: map[topology.NodeID]*branch{}, requests: map[*request]bool{}, holding: map[topology.NodeID]bool{},
		failures: map[topology.NodeID]*wire.Error{},
	}
	t.statement.settings.Links = &pool.Environment{}
	t.ctx, t.close = context.WithCancel(ctx)
	return t
}

// Follow must be called before the coordinator plans a statement under new settings, since planning may use a link.
func (t *Transaction) Follow(settings Settings) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.statement.settings = settings
}

// BeginStatement must be called before the coordinator gets the statement.
func (t *Transaction) BeginStatement(s Statement) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.settings, s.serial = t.statement.settings, t.statement.serial+1
	t.statement, t.busySince = s, time.Now()
	if t.admission != nil {
		t.admission.Busy()
	}
}

// EndStatement gives back the connections on which nothing is left to keep.
func (t *Transaction) EndStatement() {
	t.mu.Lock()
	t.statement = Statement{settings: t.statement.settings, serial: t.statement.serial + 1}
	next, holds := t.statement, len(t.holding) > 0
	if t.busySince = (time.Time{}); t.admission != nil {
		t.admission.Idle()
	}
	t.mu.Unlock()
	if !holds {
		return
	}
	for _, b := range t.allBranches() {
		// A branch that is busy with a FETCH which nobody needs any more is looked at again with its next request.
		if b.mu.TryLock() {
			b.releaseIfUnused(next)
			b.mu.Unlock()
		}
	}
}

// End rolls back whatever is still open. Call it when the client's transaction is over.
func (t *Transaction) End() {
	if !t.used.Swap(false) {
		return
	}
	t.Interrupt(time.Now(), errCanceled())
	branches, unlock := t.lockBranches()
	defer unlock()
	for _, b := range branches {
		b.abort()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.constraints, t.plan, t.latest = nil, nil, 0
}

// Close ends the transaction and its links for good.
func (t *Transaction) Close() {
	t.close()
	t.End()
}

func (t *Transaction) current() Statement {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.statement
}

// track returns the context of a request, which Interrupt ends. done must be called afterwards.
func (t *Transaction) track(from *Link) (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(t.ctx)
	underWay := &request{link: from, began: time.Now(), cancel: cancel}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests[underWay] = true
	return ctx, func() {
		cancel(nil)
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.requests, underWay)
	}
}

func (t *Transaction) branchOn(worker topology.NodeID) *branch {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.branches[worker] == nil {
		t.branches[worker] = &branch{t: t, worker: worker}
	}
	return t.branches[worker]
}

func (t *Transaction) allBranches() []*branch {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.branches), func(a, b *branch) int { return cmp.Compare(a.worker, b.worker) })
}

// lockBranches waits for the requests that are under way, and holds off all others.
func (t *Transaction) lockBranches() (branches []*branch, unlock func()) {
	branches = t.allBranches()
	for _, b := range branches {
		b.mu.Lock()
	}
	return branches, func() {
		for _, b := range branches {
			b.mu.Unlock()
		}
	}
}

// acquire takes a connection from a worker's pool. It must be given back with release.
// One that is given back after a single request needs no admission, since nothing is waited for while it is held.
func (t *Transaction) acquire(ctx context.Context, worker topology.NodeID, briefly bool) (conn *pool.Conn, err error) {
	if briefly {
		t.mu.Lock()
		t.holding[worker] = false
		t.mu.Unlock()
	} else if err = t.admit(ctx, worker); err != nil {
		return nil, err
	}
	if conn, err = t.Pools.Acquire(ctx, worker); err != nil {
		t.release(worker, nil)
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holding[worker] = true
	return conn, nil
}

func (t *Transaction) admit(ctx context.Context, worker topology.NodeID) error {
	select {
	case t.admitting <- struct{}{}:
		defer func() { <-t.admitting }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.admission == nil {
		t.mu.Unlock()
		admission, err := t.Pools.Admit(ctx, worker)
		t.mu.Lock()
		if err != nil {
			return err
		}
		t.admission = admission
	}
	t.holding[worker] = false
	return nil
}

func (t *Transaction) release(worker topology.NodeID, conn *pool.Conn) {
	if conn != nil {
		conn.Release()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if delete(t.holding, worker); len(t.holding) == 0 && t.admission != nil {
		t.admission.Leave()
		t.admission = nil
	}
}

// Activity is what a transaction holds and waits for.
type Activity struct {
	// BusySince is when its statement began. It is zero between statements.
	BusySince time.Time
	// Holds and Wants list the workers to which it has a connection, and those for whose pool it waits.
	Holds, Wants []topology.NodeID
}

// Activity may be called from any goroutine.
func (t *Transaction) Activity() Activity {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := Activity{BusySince: t.busySince}
	for worker, has := range t.holding {
		if has {
			a.Holds = append(a.Holds, worker)
		} else {
			a.Wants = append(a.Wants, worker)
		}
	}
	return a
}

// Interrupt fails the requests that began before some time, and reports whether there were any. It may be called from any goroutine.
func (t *Transaction) Interrupt(before time.Time, cause *wire.Error) (found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for r := range t.requests {
		if !r.began.After(before) {
			r.cancel(cause)
			found = true
		}
	}
	return found
}
