package cluster

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	// spareFor is how long a connection is kept for the next job. Signing in and
	// filling a new session's caches takes longer than a small change does.
	spareFor = time.Minute
	// WorkerSpares is how many are kept for a worker: a job's lanes, unless it asks for more.
	WorkerSpares = 4
	// coordinatorSpares are kept of each sort.
	coordinatorSpares = 2
	reviveTimeout     = time.Second
	spareName         = "shardhelm spare"
	anyURL            = ""
)

// forgetSession is DISCARD ALL, but for prepared statements and their plans.
var forgetSession = []string{
	"CLOSE ALL", "SET SESSION AUTHORIZATION DEFAULT", "RESET ROLE", "RESET ALL", "UNLISTEN *", "SELECT pg_catalog.pg_advisory_unlock_all()",
	"DISCARD TEMP", "DISCARD SEQUENCES", "SET application_name = '" + spareName + "'", optionalSettings,
}

// sort is what two connections must share for one to stand in for the other.
type sort struct {
	url           string
	asApplication bool
}

type spare struct {
	conn   *Conn
	expiry *time.Timer
}

// spares holds idle dedicated connections.
type spares struct {
	mu     sync.Mutex
	idle   map[sort][]spare
	closed bool
}

// Connect is Node.Connect, but takes a connection that is still warm if there is one.
func (c *Cluster) Connect(ctx context.Context, node Node, session Session) (*Conn, error) {
	if session.Replication {
		return node.Connect(ctx, session)
	}
	kind := sort{url: node.url, asApplication: session.AsApplication}
	for conn := c.spares.take(kind, nil); conn != nil; conn = c.spares.take(kind, nil) {
		reviving, cancel := context.WithTimeout(ctx, reviveTimeout)
		// A session keeps the defaults that its database and role had when it began.
		defaults, err := conn.greet(reviving, "SET application_name = "+sqltext.Literal(cmp.Or(session.Name, spareName)))
		cancel()
		if err == nil && defaults == conn.defaults {
			conn.Node, conn.home = node, &c.spares
			return conn, nil
		}
		conn.Release(ctx)
	}
	conn, err := node.Connect(ctx, session)
	if err == nil {
		conn.sort, conn.home = kind, &c.spares
	}
	return conn, err
}

// CloseSpares closes the connections that are kept for the next job, and returns once their room is free.
func (c *Cluster) CloseSpares() { c.spares.drop(anyURL) }

// take removes the given connection from the spares, or any if that is nil.
func (s *spares) take(kind sort, only *Conn) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.idle[kind], func(one spare) bool { return only == nil || one.conn == only })
	if i < 0 {
		return nil
	}
	taken := s.idle[kind][i]
	taken.expiry.Stop()
	s.idle[kind] = slices.Delete(s.idle[kind], i, i+1)
	return taken.conn
}

// keep makes a spare of a connection that has forgotten its session, unless there are enough.
func (s *spares) keep(conn *Conn) bool {
	most := WorkerSpares
	if conn.Node.ID == topology.CoordinatorID {
		most = coordinatorSpares
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.idle[conn.sort]) >= most {
		return false
	}
	if s.idle == nil {
		s.idle = map[sort][]spare{}
	}
	// A copy, so that its former holder's Conn can never reach it again.
	kept := new(*conn)
	kept.home, kept.released, kept.unsupervise = nil, false, func() {}
	// The latest goes first: it has the most plans that are still good.
	s.idle[kept.sort] = slices.Insert(s.idle[kept.sort], 0, spare{conn: kept, expiry: time.AfterFunc(spareFor, func() {
		if s.take(kept.sort, kept) != nil {
			kept.Release(context.Background())
		}
	})})
	return true
}

// close drops all spares, and keeps no more.
func (s *spares) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.drop(anyURL)
}

// drop closes the spares that lead to a URL.
func (s *spares) drop(url string) {
	s.mu.Lock()
	kinds := slices.Collect(maps.Keys(s.idle))
	s.mu.Unlock()
	var closing sync.WaitGroup
	for _, kind := range kinds {
		if url != anyURL && kind.url != url {
			continue
		}
		for conn := s.take(kind, nil); conn != nil; conn = s.take(kind, nil) {
			closing.Go(conn.hangUp)
		}
	}
	closing.Wait()
}

// hangUp closes an idle connection, and waits for the server to do the same: only then has its session ended.
func (c *Conn) hangUp() {
	raw, err := c.PgConn().Hijack()
	if err != nil {
		c.Release(context.Background())
		return
	}
	defer raw.Conn.Close()
	raw.Frontend.Send(&pgproto3.Terminate{})
	if raw.Conn.SetDeadline(time.Now().Add(cancelGrace)) == nil && raw.Frontend.Flush() == nil {
		_, _ = io.Copy(io.Discard, raw.Conn) // however it ends, there is no more to wait for
	}
}
