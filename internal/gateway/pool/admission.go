package pool

import (
	"context"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// A transaction that takes long gives up its admission and keeps its connections. Otherwise a
// few idle clients, or one frozen worker, would keep everybody from the other workers.
const (
	admittedWhileIdle = time.Second
	admittedWhileBusy = 5 * time.Second
)

// Admission lets a transaction take connections.
//
// Transactions that each hold a connection to one worker and want one to another could fill both pools and wait for each other.
// So only as many are admitted at once as one pool has connections, and each of those finds a connection to every worker.
type Admission struct {
	leave  func()
	expiry *time.Timer
}

// Admit waits until a transaction may take its first connection, which is to the given worker.
func (p *Pools) Admit(ctx context.Context, first topology.NodeID) (*Admission, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.options.Timeout, errTimeout)
	defer cancel()
	p.queued.Add(1)
	defer p.queued.Add(-1)
	select {
	case p.admitted <- struct{}{}:
	case <-ctx.Done():
		return nil, p.waitError(ctx, "a worker")
	}
	a := &Admission{leave: sync.OnceFunc(func() { <-p.admitted })}
	a.expiry = time.AfterFunc(admittedWhileBusy, a.leave)
	// Only transactions that take long can have filled the pool, so this one is going to take long too.
	if worker, err := p.worker(first); err == nil && int(worker.Stat().AcquiredResources()) >= p.options.Size {
		a.Leave()
	}
	return a, nil
}

// Busy says that the transaction has begun a statement.
func (a *Admission) Busy() { a.expiry.Reset(admittedWhileBusy) }

// Idle says that the transaction waits for its client.
func (a *Admission) Idle() { a.expiry.Reset(admittedWhileIdle) }

// Leave must be called when the transaction has released its last connection.
func (a *Admission) Leave() {
	a.expiry.Stop()
	a.leave()
}

// Queued counts the transactions that wait to be admitted.
func (p *Pools) Queued() int { return int(p.queued.Load()) }
