// Package pool holds a gateway's connections to the workers, and decides which transaction gets one.
package pool

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/puddle/v2"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/clustermap"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

const (
	// idleLimit is how long an unused connection is kept.
	idleLimit    = 5 * time.Minute
	tidyInterval = time.Second
)

// Options sizes the pools.
type Options struct {
	// Size is the most connections to one worker.
	Size int
	// Timeout is how long a transaction waits for a connection.
	Timeout time.Duration
	// AwaitPrefix starts the names of the prepared transactions that AwaitPrepared waits for.
	AwaitPrefix string
}

// Pools holds one pool for each worker.
type Pools struct {
	options Options
	source  *clustermap.Source

	admitted chan struct{}
	queued   atomic.Int64

	mu      sync.Mutex
	workers map[topology.NodeID]*workerPool
}

type workerPool struct {
	*puddle.Pool[*Conn]
	waiting atomic.Int64
	// prepared bounds the transactions that this gateway has prepared on the worker. It is made with the first connection.
	prepared     chan struct{}
	sizePrepared sync.Once
}

// New returns pools that connect as they are needed.
func New(source *clustermap.Source, options Options) *Pools {
	return &Pools{
		options: options, source: source,
		admitted: make(chan struct{}, options.Size), workers: map[topology.NodeID]*workerPool{},
	}
}

// Run looks after the pools until ctx ends, and then closes them. By then every connection must have been released.
func (p *Pools) Run(ctx context.Context) {
	for cluster.Sleep(ctx, tidyInterval) == nil {
		p.closeUnused()
	}
	for _, worker := range p.all() {
		worker.Close()
	}
}

// closeUnused closes the idle connections that are old, or that lead to where a worker no longer is.
func (p *Pools) closeUnused() {
	links := p.source.Current().Links
	for id, worker := range p.all() {
		for _, idle := range worker.AcquireAllIdle() {
			if idle.IdleDuration() > idleLimit || idle.Value().link != links[id] {
				idle.Destroy()
			} else {
				idle.ReleaseUnused()
			}
		}
	}
}

func (p *Pools) all() map[topology.NodeID]*workerPool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.workers)
}

var errTimeout = errors.New("the wait for the pool has timed out")

// waitError turns the end of a wait into the error for the client.
func (p *Pools) waitError(ctx context.Context, what string) error {
	if cause := context.Cause(ctx); !errors.Is(cause, errTimeout) {
		return cause
	}
	return wire.Errorf(pgerrcode.TooManyConnections, "no connection to %s became free within %s: the gateway's %d are all in open transactions",
		what, p.options.Timeout, p.options.Size).WithHint("Keep transactions short, or raise the gateway's --pool-size.")
}

// Acquire takes a connection to a worker, which is outside any transaction. The worker may have closed it meanwhile.
func (p *Pools) Acquire(ctx context.Context, id topology.NodeID) (*Conn, error) {
	worker, err := p.worker(id)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.options.Timeout, errTimeout)
	defer cancel()
	worker.waiting.Add(1)
	defer worker.waiting.Add(-1)
	link, _ := p.source.Link(ctx, id)
	resource, err := worker.Acquire(ctx)
	// A busy connection may not have been idle since the worker got another address.
	for err == nil && resource.Value().link != link && resource.Value().link != p.source.Current().Links[id] {
		resource.Destroy()
		resource, err = worker.Acquire(ctx)
	}
	switch {
	case err == nil:
		resource.Value().resource = resource
		return resource.Value(), nil
	case ctx.Err() != nil:
		return nil, p.waitError(ctx, p.source.Current().Nodes.Get(id).Name)
	}
	return nil, wire.Errorf(pgerrcode.SQLClientUnableToEstablishSQLConnection, "the gateway could not connect to %s", pgerr.Describe(err))
}

func (p *Pools) worker(id topology.NodeID) (worker *workerPool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workers[id] != nil {
		return p.workers[id], nil
	}
	worker = &workerPool{}
	worker.Pool, err = puddle.NewPool(&puddle.Config[*Conn]{
		MaxSize:     int32(p.options.Size),
		Destructor:  (*Conn).close,
		Constructor: func(ctx context.Context) (*Conn, error) { return p.connect(ctx, worker, id) },
	})
	if err == nil {
		p.workers[id] = worker
	}
	return worker, err
}

// Size returns the most connections to one worker.
func (p *Pools) Size() int { return p.options.Size }

// Usage describes the pool of each worker.
func (p *Pools) Usage() []topology.GatewayPool {
	pools, usage := p.all(), []topology.GatewayPool{}
	for _, node := range p.source.Current().Nodes.Workers() {
		used := topology.GatewayPool{Node: node.Name}
		if worker := pools[node.ID]; worker != nil {
			stat := worker.Stat()
			used.InUse, used.Idle, used.Waiting = int(stat.AcquiredResources()), int(stat.IdleResources()), int(worker.waiting.Load())
		}
		usage = append(usage, used)
	}
	return usage
}
