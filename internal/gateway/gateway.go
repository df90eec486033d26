// Package gateway speaks PostgreSQL's protocol in front of the coordinator, so that distributed tables behave like plain ones.
// It evaluates no SQL: a statement runs on one shard, or else on the coordinator, whose links come back here. Either way each
// worker gets one transaction at the client's isolation level. Code belongs in this folder if only a gateway runs it. Of the layers, it imports
// ops, jobs, schema, cluster and sql.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/gateway/clustermap"
	"github.com/shardhelm/shardhelm/internal/gateway/link"
	"github.com/shardhelm/shardhelm/internal/gateway/migration"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/session"
	"github.com/shardhelm/shardhelm/internal/jobs/twophase"
)

// The defaults of Options.
const (
	DefaultPoolSize     = 40
	DefaultPoolTimeout  = 30 * time.Second
	DefaultDrainTimeout = time.Minute
)

// acceptPause is how long a listener rests after an error, such as having too many open files.
const acceptPause = 100 * time.Millisecond

// Options describes one gateway.
type Options struct {
	Clients, Links net.Listener
	// Advertise is the host:port at which other gateways reach Links.
	Advertise string
	// TLS is nil for a gateway that offers none.
	TLS *tls.Config
	// PoolSize is the most connections that its clients hold on one worker, and PoolTimeout how long they wait for one.
	PoolSize    int
	PoolTimeout time.Duration
	// DrainTimeout is how long open transactions have to finish once the gateway is asked to stop.
	DrainTimeout time.Duration
	// RoutesAll sends every statement to the coordinator.
	RoutesAll bool
	// MigrationRoles holds the roles whose DDL on distributed tables runs as jobs.
	MigrationRoles []string
	Log            *slog.Logger
}

// Gateway is one running gateway.
type Gateway struct {
	options   Options
	id        int32
	startedAt time.Time
	cluster   *cluster.Cluster
	workers   *remote.Workers
	clients   *session.Server
	links     *link.Listener
	// drain asks sessions and pipes to end between transactions.
	drain          context.CancelFunc
	endedDeadlocks atomic.Int64
}

// Open reads the cluster's map, and registers the gateway. Run must follow.
func Open(ctx context.Context, c *cluster.Cluster, options Options) (*Gateway, error) {
	endpoints, err := c.CoordinatorEndpoints()
	if err != nil {
		return nil, err
	}
	maps, err := clustermap.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	g := &Gateway{options: options, id: 1 + rand.Int32N(math.MaxInt32), startedAt: time.Now(), cluster: c}
	pools := pool.New(maps, pool.Options{Size: options.PoolSize, Timeout: options.PoolTimeout, AwaitPrefix: twophase.ClientPrefix(c)})
	g.workers = &remote.Workers{Cluster: c, Maps: maps, Pools: pools}
	var draining context.Context
	draining, g.drain = context.WithCancel(context.WithoutCancel(ctx))
	g.clients = &session.Server{
		Workers: g.workers, TLS: options.TLS, Coordinator: endpoints, Database: c.Coordinator().Database(), Draining: draining,
		NewToken: func() (string, string) { return link.NewToken(g.id) }, RoutesAll: options.RoutesAll,
		Migrations: migration.New(c, options.MigrationRoles, options.Log),
	}
	g.links = &link.Listener{Workers: g.workers, Gateway: g.id, TLS: options.TLS, Find: g.clients.Find, CancelDirect: g.clients.CancelDirect, Draining: draining}
	g.clients.CancelElsewhere = g.links.CancelElsewhere
	if err := g.renew(ctx, g.Activity()); err != nil {
		return nil, err
	}
	// Only a map that is read under a lease can be trusted.
	return g, maps.Reload(ctx)
}

// Run serves until ctx ends. It then takes no more clients, and returns once their transactions have finished or their time is up.
func (g *Gateway) Run(ctx context.Context) {
	// Background work goes on for as long as any transaction does.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer g.unregister(running)
	defer background.Wait()
	defer stop()
	background.Go(func() { g.workers.Pools.Run(running) })
	background.Go(func() { g.keepLease(running) })
	background.Go(func() { g.followJobs(running) })
	background.Go(func() { g.keepReporting(running) })
	background.Go(func() { g.repeat(running, "settle in-doubt transactions", time.Second, g.settle) })
	background.Go(func() { g.repeat(running, "look for deadlocks", deadlockInterval, (&deadlocks{Gateway: g}).end) })

	serving, hangUp := context.WithCancel(running)
	defer hangUp()
	var clients, links sync.WaitGroup
	clients.Go(func() { g.accept(serving, g.options.Clients, &clients, g.clients.Serve) })
	links.Go(func() { g.accept(serving, g.options.Links, &links, g.links.Serve) })

	<-ctx.Done()
	g.options.Log.Info("stopping once the open transactions have finished", "clients", len(g.clients.Sessions()))
	defer time.AfterFunc(g.options.DrainTimeout, hangUp).Stop()
	g.drain()
	_ = g.options.Clients.Close()
	clients.Wait()
	// Until here, a client's transaction may have needed a new link. What is left serves other gateways' clients.
	_ = g.options.Links.Close()
	links.Wait()
}

// accept serves a listener's connections until it is closed. Ending ctx closes them all.
func (g *Gateway) accept(ctx context.Context, listener net.Listener, served *sync.WaitGroup, serve func(context.Context, net.Conn) error) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			g.options.Log.Warn("could not accept a connection", "error", err)
			_ = cluster.Sleep(ctx, acceptPause)
			continue
		}
		served.Go(func() {
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			defer g.survivePanic(conn)
			if err := serve(ctx, conn); err != nil {
				g.options.Log.Debug("a connection has ended", "at", listener.Addr(), "from", conn.RemoteAddr(), "error", err)
			}
		})
	}
}

// survivePanic lets a fault in the serving of one connection end only that one, as net/http does.
func (g *Gateway) survivePanic(conn net.Conn) {
	if cause := recover(); cause != nil {
		g.options.Log.Error("a connection has ended for a fault in the gateway", "from", conn.RemoteAddr(), "panic", cause, "stack", string(debug.Stack()))
		_ = conn.Close()
	}
}

// repeat runs a background task until ctx ends. It logs an error unless the run before had the same.
func (g *Gateway) repeat(ctx context.Context, task string, interval time.Duration, run func(context.Context) error) {
	for logged := ""; cluster.Sleep(ctx, interval) == nil; {
		if err := run(ctx); err == nil || ctx.Err() != nil {
			logged = ""
		} else if message := pgerr.Describe(err); message != logged {
			g.options.Log.Warn("a background task failed, and will be tried again", "task", task, "error", message)
			logged = message
		}
	}
}

// settle ends what any gateway or console has left in doubt, and deletes the commit records that every worker has confirmed.
func (g *Gateway) settle(ctx context.Context) error {
	report, err := twophase.Recover(ctx, g.cluster)
	return report.Log(g.options.Log, err)
}
