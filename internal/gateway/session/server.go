// Package session serves a gateway's clients. Each has a session of its own on the coordinator, which gets those of the client's
// statements that do not go direct, one at a time. Between them the gateway runs its own on that same session, and ends every
// transaction that can write.
package session

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/gateway/direct"
	"github.com/shardhelm/shardhelm/internal/gateway/migration"
	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// Server serves the clients of one gateway.
type Server struct {
	*remote.Workers
	TLS *tls.Config
	// Coordinator holds the ways to reach the coordinator, and Database names the one database that clients may ask for.
	Coordinator func(context.Context) ([]cluster.Endpoint, error)
	Database    string
	// NewToken returns a new client's token, and the application_name by which its links carry that.
	NewToken func() (token, linkName string)
	// Draining ends when the gateway is asked to stop. Each session then ends as soon as it is outside a transaction.
	Draining context.Context

	Migrations *migration.Service
	// RoutesAll says that no statement goes direct.
	RoutesAll bool
	// CancelElsewhere passes a cancel request to the other gateways.
	CancelElsewhere func(context.Context, *pgproto3.CancelRequest)

	Statements, Errors atomic.Int64
	Shapes             direct.Shapes
	Plans              direct.Plans

	mu       sync.Mutex
	sessions map[string]*Session
}

// Serve serves one connection until it or ctx ends.
func (srv *Server) Serve(ctx context.Context, raw net.Conn) error {
	// A connection that has not signed in has nothing to finish.
	stopWatching := context.AfterFunc(srv.Draining, func() { _ = raw.Close() })
	defer stopWatching()
	opening, client, err := wire.Accept(ctx, raw, srv.TLS)
	defer client.Close()
	if err == nil && opening.Cancel != nil {
		// A client has the key of its own session on the coordinator, which cancels the session's links in turn.
		endpoints, err := srv.Coordinator(ctx)
		if err == nil {
			err = wire.Cancel(ctx, opening.Cancel, endpoints...)
		}
		if !srv.CancelDirect(opening.Cancel) {
			srv.CancelElsewhere(ctx, opening.Cancel)
		}
		return err
	}
	var s *Session
	if err == nil {
		s, err = srv.open(ctx, client, opening.Startup)
	}
	if err == nil {
		stopWatching()
		err = srv.run(ctx, s)
	}
	client.Goodbye(err)
	return err
}

func (srv *Server) run(ctx context.Context, s *Session) error {
	srv.mu.Lock()
	if srv.sessions == nil {
		srv.sessions = map[string]*Session{}
	}
	srv.sessions[s.token] = s
	srv.mu.Unlock()
	defer func() {
		s.close()
		srv.mu.Lock()
		defer srv.mu.Unlock()
		delete(srv.sessions, s.token)
	}()
	defer context.AfterFunc(ctx, func() { _ = s.coordinator.Close() })()
	return s.serve()
}

// Find returns the transaction of the client that has a token, or nil.
func (srv *Server) Find(token string) *remote.Transaction {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if s := srv.sessions[token]; s != nil {
		return s.workers
	}
	return nil
}

// CancelDirect cancels the direct statement or the job, if any, of the client that has a key. It reports whether there is such a client.
func (srv *Server) CancelDirect(key *pgproto3.CancelRequest) (found bool) {
	for _, s := range srv.Sessions() {
		if s.key.ProcessID == key.ProcessID && subtle.ConstantTimeCompare(s.key.SecretKey, key.SecretKey) == 1 {
			s.workers.CancelDirect()
			s.interruptJob()
			return true
		}
	}
	return false
}

// Sessions returns the sessions that have signed in.
func (srv *Server) Sessions() []*Session {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return slices.Collect(maps.Values(srv.sessions))
}
