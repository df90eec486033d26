package session

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/gateway/direct"
	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

const (
	// MessageLimit bounds a client's statement, and the parameters of one. Rows and COPY data have no such limit.
	MessageLimit = 256 << 20
	// idleAfter is how long a client is silent before its session looks out for what the coordinator sends unasked.
	idleAfter = 10 * time.Millisecond
)

// Session is one client, and its session on the coordinator. One goroutine runs it.
type Session struct {
	server *Server
	// ctx lasts until the gateway gives up waiting for its clients.
	ctx                 context.Context
	client, coordinator *wire.Conn
	workers             *remote.Transaction
	token, linkName     string
	// endpoint and key are what it takes to cancel a statement on the coordinator.
	endpoint cluster.Endpoint
	key      pgproto3.CancelRequest
	// deadlocked says that the gateway has canceled the statement to end a deadlock.
	deadlocked atomic.Bool

	replies
	// parameters holds the settings that the coordinator reports.
	parameters map[string]string
	settings   settings
	direct     directSettings
	statements map[string]*prepared
	portals    map[string]*statement
	held       held

	// skipping says that a message has failed, and that all up to the client's next Sync are dropped.
	skipping bool
	// answered says that the last message from the client has been answered by ReadyForQuery.
	answered bool
	transaction
	// catalogChangedAt is when the latest of its transactions ended that may have run DDL.
	catalogChangedAt time.Time

	// migrates says that the client has signed in as a migration role, and joinedBy holds its jobs that have made distributed tables.
	migrates bool
	joinedBy []int64
	// cancelJob is set while its query string runs as a job.
	cancelJob atomic.Pointer[context.CancelCauseFunc]

	// unguarded is the statement that Unguarded describes.
	unguarded atomic.Pointer[script.Request]
	// What follows serves one direct statement after the other.
	shapeBuffer []byte
	directCall  direct.Call
	request     remote.Direct
	reply       directReply
}

// transaction is what a session knows of the client's present transaction.
type transaction struct {
	// mayWrite says that it has run a statement that may have written on the coordinator, or through it.
	mayWrite bool
	// locksInOrder says that lockInOrder has taken effect.
	locksInOrder bool
	// changedCatalog says that it may have run DDL, and holdsCursor that it has declared one WITH HOLD.
	changedCatalog, holdsCursor bool
	savepoints                  []savepoint
	// namedSettings holds the settings that it has set by name.
	namedSettings []string
	untold        untold
	portal        directPortal
}

// PID returns the session's process ID on the coordinator.
func (s *Session) PID() int32 { return int32(s.key.ProcessID) }

// Activity says what the session holds and waits for. It may be called from any goroutine.
func (s *Session) Activity() remote.Activity { return s.workers.Activity() }

func deadlockError() *wire.Error {
	e := wire.Errorf(pgerrcode.DeadlockDetected, "deadlock detected").WithHint("The Locks page of the Shardhelm console shows waits across nodes.")
	e.Detail = "The transaction was in a circle of waits that spans several nodes, or the gateway's pool."
	return e
}

// EndDeadlock fails the statement that has been waiting since before some time. It may be called from any goroutine.
func (s *Session) EndDeadlock(ctx context.Context, before time.Time) error {
	if since := s.Activity().BusySince; since.IsZero() || since.After(before) || s.workers.Interrupt(before, deadlockError()) {
		return nil
	}
	s.deadlocked.Store(true)
	return wire.Cancel(ctx, &s.key, s.endpoint)
}

func (s *Session) close() {
	s.coordinator.Send(&pgproto3.Terminate{})
	if s.coordinator.SetDeadline(time.Now().Add(time.Second)) == nil {
		_ = s.coordinator.Flush() // without it, the coordinator only logs the end
	}
	_ = s.coordinator.Close()
	s.workers.Close()
}

var errTerminated = errors.New("the client has ended its session")

func (s *Session) serve() error {
	err := s.ready()
	for err == nil {
		err = s.next()
		// A statement's error ends no more than what the client has sent up to its Sync.
		if failure := wire.StatementError(err); failure != nil {
			s.report(failure)
			s.skipping, err = true, s.client.Flush()
		}
		if !s.answered && !s.held.any() {
			s.settle()
		}
	}
	if errors.Is(err, errTerminated) || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// next handles one message from the client.
func (s *Session) next() error {
	if err := s.awaitClient(); err != nil {
		return err
	}
	h, err := s.client.Next()
	if err != nil {
		return err
	}
	s.answered = false
	handle, limit := s.handlerOf(h.Type)
	switch {
	case h.Type == wire.Terminate:
		return errTerminated
	case h.Type == wire.CopyData, h.Type == wire.CopyDone, h.Type == wire.CopyFail:
		return s.client.Skip(h) // what is left of a COPY that has failed
	case handle == nil:
		return wire.Violationf("invalid frontend message type %d", h.Type)
	}
	body, err := s.client.Body(h, limit)
	if err != nil || s.skipping && h.Type != wire.Sync {
		return err
	}
	if s.held.any() && !s.held.goOnWith(h.Type, body) {
		err = s.forwardHeld("Other messages came between its Bind and its Execute.")
	}
	if err == nil && h.Type != wire.Sync && s.mustDrainBefore(len(body)) {
		err = s.drain()
	}
	if err == nil {
		return handle(body)
	}
	if s.held.clear(); h.Type == wire.Sync {
		return s.answer(err)
	}
	return err
}

func (s *Session) handlerOf(message byte) (handle func(body []byte) error, limit int) {
	switch message {
	case wire.Query:
		return s.query, MessageLimit
	case wire.Parse:
		return s.parse, MessageLimit
	case wire.Bind:
		return s.bind, MessageLimit
	case wire.FunctionCall:
		return s.callFunction, MessageLimit
	case wire.Describe:
		return s.describe, wire.SmallLimit
	case wire.Execute:
		return s.execute, wire.SmallLimit
	case wire.Close:
		return s.closeObject, wire.SmallLimit
	case wire.Flush:
		return s.flush, 0
	case wire.Sync:
		return s.sync, 0
	}
	return nil, 0
}

func decode(body []byte, message pgproto3.Message) error {
	if message.Decode(body) != nil {
		return wire.Violationf("invalid message format")
	}
	return nil
}

func shutdownError() *wire.Error {
	return wire.Fatalf(pgerrcode.AdminShutdown, "terminating connection because the gateway is shutting down")
}

// awaitClient returns when the client's next message has begun to arrive.
func (s *Session) awaitClient() error {
	betweenTransactions := s.answered && s.status == wire.Idle
	if betweenTransactions && s.server.Draining.Err() != nil {
		return shutdownError()
	}
	if arrived, err := s.client.AwaitFor(idleAfter); arrived || err != nil {
		return err
	}
	if s.untold.begin {
		if arrived, err := s.client.AwaitFor(tellAfter); arrived || err != nil {
			return err
		}
		s.sendSync()
	}
	if err := s.drain(); err != nil {
		s.held.clear()
		return err
	}
	stopRelaying := s.coordinator.Watch(s.relayUnasked, s.client.Interrupt)
	staysUp := func() bool { return true }
	if betweenTransactions {
		staysUp = context.AfterFunc(s.server.Draining, s.client.Interrupt)
	}
	err := s.client.Await()
	stayedUp := staysUp()
	if ended := stopRelaying(); ended != nil {
		return ended
	}
	if !stayedUp {
		return shutdownError()
	}
	return err
}

// relayUnasked passes on a notification, a notice or the error with which the coordinator ends the session.
func (s *Session) relayUnasked(h wire.Header) error {
	if h.Type == wire.ErrorResponse {
		last, err := s.coordinator.ReadError(h)
		if err != nil || last.Fatal() {
			return errors.Join(err, last)
		}
		return wire.Violationf("the coordinator has sent an error between statements: %s", last)
	}
	s.workers.HeardCoordinator()
	if err := s.relay(h); err != nil {
		return err
	}
	return s.client.Flush()
}

// report sends the error of a statement.
func (s *Session) report(failure *wire.Error) {
	s.server.Errors.Add(1)
	s.client.Send(&failure.ErrorResponse)
}

// answer ends the reply to a Query or a Sync, with the error of its statement if that has one.
func (s *Session) answer(err error) error {
	if failure := wire.StatementError(err); failure != nil {
		s.report(failure)
	} else if err != nil {
		return err
	}
	return s.ready()
}

func (s *Session) ready() error {
	// The client may act on the answer at once, so by then the transaction must have let go of the workers.
	if s.status == wire.Idle {
		s.transactionEnded()
	} else {
		s.settle()
	}
	s.answered = true
	s.client.Send(&pgproto3.ReadyForQuery{TxStatus: s.status})
	return s.client.Flush()
}
