package cluster

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// A dedicated connection that has waited for suspectAfter is looked into, once every lookInterval.
	suspectAfter = 3 * time.Second
	lookInterval = time.Second
	// It is given up after this many looks in a row at which its node was not working for it.
	fruitlessLooks = 4
	// shortQueryLimit is how long a pooled connection waits for any answer.
	shortQueryLimit = 12 * time.Second
)

// socket knows for how long it has been waiting. A firewall or a proxy can
// swallow one connection without closing it, and no timeout of the server's ends that.
type socket struct {
	net.Conn
	// limit, if not 0, is how long a read or a write may wait.
	limit time.Duration
	// reading and writing are when the present wait began, in Unix nanoseconds, or 0.
	reading, writing atomic.Int64
}

func dialSockets(config *pgconn.Config, limit time.Duration) {
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &socket{Conn: conn, limit: limit}, nil
	}
}

func (s *socket) Read(p []byte) (int, error) {
	defer s.bound()()
	// A read that only timed out does not end the wait.
	s.reading.CompareAndSwap(0, time.Now().UnixNano())
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.reading.Store(0)
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	defer s.bound()()
	s.writing.Store(time.Now().UnixNano())
	defer s.writing.Store(0)
	return s.Conn.Write(p)
}

func (s *socket) bound() (stop func() bool) {
	if s.limit == 0 {
		return func() bool { return false }
	}
	return time.AfterFunc(s.limit, func() { _ = s.Close() }).Stop
}

func (s *socket) stalled() bool {
	since := max(s.reading.Load(), s.writing.Load())
	return since != 0 && time.Since(time.Unix(0, since)) > suspectAfter
}

func (c *Conn) socket() *socket {
	raw := c.PgConn().Conn()
	if encrypted, ok := raw.(*tls.Conn); ok {
		raw = encrypted.NetConn()
	}
	return raw.(*socket) //nolint:forcetypeassert // Connect dials nothing else
}

// CloseIfStalled closes a connection that waits for a session which is itself waiting
// for us, or is gone, or whose node does not answer. A statement may take as long as it likes.
func (c *Cluster) CloseIfStalled(ctx context.Context, conn *Conn) {
	s, pid := conn.socket(), int32(conn.PgConn().PID())
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var looking sync.WaitGroup
	looking.Go(func() {
		for fruitless := 0; Sleep(ctx, lookInterval) == nil; {
			if !s.stalled() || c.working(ctx, conn.Node, pid) || !s.stalled() {
				fruitless = 0
			} else if fruitless++; fruitless == fruitlessLooks {
				_ = s.Close()
				return
			}
		}
	})
	conn.unsupervise = func() {
		stop()
		looking.Wait()
	}
}

// working gives a node that answers with an error the benefit of the doubt.
func (c *Cluster) working(ctx context.Context, node Node, pid int32) bool {
	ctx, cancel := context.WithTimeout(ctx, suspectAfter)
	defer cancel()
	working, err := Query(ctx, c, node, func(q *queries.Queries) (bool, error) { return q.SessionIsWorking(ctx, pid) })
	return working || pgerr.Code(err) != ""
}
