package cluster

import (
	"cmp"
	"context"
	"io"
	"math"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

const (
	// WorkerSpares is how many idle connections are kept to a worker: a job's lanes, unless it asks for more.
	WorkerSpares = 4
	// coordinatorSpares are kept in each of the coordinator's two pools.
	coordinatorSpares = 2
	spareName         = "shardhelm spare"
	// reuseTimeout is how long a spare connection has to show that it still works.
	reuseTimeout = time.Second
)

// resetSession is DISCARD ALL, except that prepared statements and their plans stay.
var resetSession = []string{
	"CLOSE ALL", "SET SESSION AUTHORIZATION DEFAULT", "RESET ROLE", "RESET ALL", "UNLISTEN *", "SELECT pg_catalog.pg_advisory_unlock_all()",
	"DISCARD TEMP", "DISCARD SEQUENCES",
}

// sparePool keeps the connections that jobs have released, for a minute. Signing in and
// filling a new session's caches takes several times as long as a small change does.
type sparePool struct {
	*pgxpool.Pool
	mostIdle int32
	// releasing keeps two connections from both taking the last place.
	releasing sync.Mutex
}

type spareKey struct {
	url           string
	asApplication bool
}

// Connect is Node.Connect, but takes a spare connection if there is one.
func (c *Cluster) Connect(ctx context.Context, node Node, session Session) (*Conn, error) {
	if session.Replication || session.BulkRead {
		return node.Connect(ctx, session)
	}
	pool, err := c.sparePool(node, session.AsApplication)
	for began := time.Now(); err == nil; {
		var pooled *pgxpool.Conn
		if pooled, err = pool.Acquire(ctx); err != nil {
			break
		}
		conn := newConn(node, pooled.Conn())
		conn.pool, conn.pooled = pool, pooled
		reused, timeout := conn.state().opened.Before(began), conn.Config().ConnectTimeout
		if reused {
			timeout = reuseTimeout
		}
		if err = conn.initSession(ctx, cmp.Or(session.Name, spareName), timeout); err == nil {
			return conn, nil
		}
		conn.MarkNotReusable()
		if conn.Release(ctx); reused {
			err = nil
		}
	}
	return nil, node.Wrap(err)
}

func (c *Cluster) sparePool(node Node, asApplication bool) (*sparePool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := spareKey{url: node.url, asApplication: asApplication}
	if pool, found := c.spares[key]; found {
		return pool, nil
	}
	config, err := node.sessionConfig(Session{Name: spareName, AsApplication: asApplication})
	if err != nil {
		return nil, err
	}
	// The budgets bound how many connections jobs hold, and Connect tests each before its use.
	config.MinConns, config.MaxConns, config.MaxConnIdleTime, config.HealthCheckPeriod = 0, math.MaxInt32, time.Minute, 10*time.Second
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	// The pool keeps a connection whose caller has given up waiting for it, so each notes its settings as soon as it is open.
	config.AfterConnect = func(ctx context.Context, raw *pgx.Conn) error {
		return newConn(node, raw).initSession(ctx, spareName, config.ConnConfig.ConnectTimeout)
	}
	pool := &sparePool{mostIdle: WorkerSpares}
	if node.ID == topology.CoordinatorID {
		pool.mostIdle = coordinatorSpares
	}
	if pool.Pool, err = pgxpool.NewWithConfig(context.Background(), config); err == nil {
		c.spares[key] = pool
	}
	return pool, err
}

// keep takes back a connection whose session has been reset, unless there are enough.
func (p *sparePool) keep(conn *pgxpool.Conn) bool {
	p.releasing.Lock()
	defer p.releasing.Unlock()
	wanted := p.Stat().IdleConns() < p.mostIdle
	if wanted {
		conn.Release()
	}
	return wanted
}

// CloseSpares closes the spare connections, and returns once their servers have ended those sessions.
func (c *Cluster) CloseSpares(ctx context.Context) {
	var closing sync.WaitGroup
	defer closing.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pool := range c.spares {
		for _, conn := range pool.AcquireAllIdle(ctx) {
			closing.Go(func() { closeAndWait(ctx, conn.Hijack().PgConn()) })
		}
	}
}

// closeAndWait closes an idle connection, and waits for the server to close its end, which it does once the session no longer counts.
func closeAndWait(ctx context.Context, conn *pgconn.PgConn) {
	raw, err := conn.Hijack()
	if err != nil {
		_ = conn.Close(ctx)
		return
	}
	defer raw.Conn.Close()
	raw.Frontend.Send(&pgproto3.Terminate{})
	if raw.Conn.SetDeadline(time.Now().Add(cancelGrace)) == nil && raw.Frontend.Flush() == nil {
		_, _ = io.Copy(io.Discard, raw.Conn) // however it ends, there is no more to wait for
	}
}
