package pool

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/puddle/v2"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	connectLimit = 10 * time.Second
	// cancelInterval is how often a cancel is repeated. A server ignores one that arrives between two messages.
	cancelInterval = 200 * time.Millisecond
	// cancelLimit is how long a worker has to obey a cancel before its connection is closed.
	cancelLimit = 5 * time.Second
	// preparedShare is the part of a worker's max_prepared_transactions that one gateway may use: one in so many.
	preparedShare = 4
)

// AwaitPrepared waits for the clients' transactions that are prepared on the worker, so that the next snapshot sees those that
// the coordinator has committed. It leaves out those that have been in doubt for ten seconds of the server's running time.
const AwaitPrepared = "EXECUTE shardhelm_await"

func prepareAwait(prefix string) string {
	return "PREPARE shardhelm_await AS SELECT shardhelm.await_prepared(gid) FROM pg_prepared_xact() WHERE starts_with(gid, " + sqltext.Literal(prefix) +
		") AND greatest(prepared, pg_postmaster_start_time()) > clock_timestamp() - interval '10 seconds'"
}

// LinkSettings are the settings that postgres_fdw asks for on every link.
func LinkSettings() map[string]string {
	return map[string]string{"search_path": "pg_catalog", "TimeZone": "UTC", "DateStyle": "ISO", "IntervalStyle": "postgres", "extra_float_digits": "3"}
}

// Conn is a pooled connection to a worker.
type Conn struct {
	*wire.Conn
	// Status is the state of its transaction, as of the last reply.
	Status byte
	// Reused says that it has served an earlier transaction.
	Reused bool

	link     cluster.Link
	endpoint cluster.Endpoint
	cancel   pgproto3.CancelRequest
	worker   *workerPool
	resource *puddle.Resource[*Conn]

	// environment is that of its session, and nextEnvironment the one that the first of the buffered requests sets.
	environment, nextEnvironment *Environment
	prepared                     preparedStatements
}

// Frame returns a connection that the driver has opened, with what it takes to cancel its statements.
func Frame(bare *pgconn.HijackedConn) (*wire.Conn, cluster.Endpoint, pgproto3.CancelRequest) {
	address := bare.Conn.RemoteAddr()
	return wire.NewConn(bare.Conn), cluster.Endpoint{Network: address.Network(), Address: address.String(), TLS: bare.TLSConfig},
		pgproto3.CancelRequest{ProcessID: bare.PID, SecretKey: bare.SecretKey}
}

func (p *Pools) connect(ctx context.Context, worker *workerPool, id topology.NodeID) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	settings := LinkSettings()
	settings["application_name"], settings["client_encoding"], settings["standard_conforming_strings"] = "shardhelm gateway", p.source.Current().Encoding, "on"
	// If a BEGIN is canceled, the statement that was sent behind it runs by itself. It must then not be able to write.
	settings["default_transaction_read_only"] = "on"
	// The client's own timeouts apply on the coordinator.
	for _, timeout := range []string{"statement_timeout", "idle_session_timeout", "idle_in_transaction_session_timeout"} {
		settings[timeout] = "0"
	}
	bare, link, err := p.source.Connect(ctx, id, settings)
	if err != nil {
		return nil, err
	}
	c := &Conn{link: link, worker: worker, environment: &Environment{}}
	c.Conn, c.endpoint, c.cancel = Frame(bare)
	defer context.AfterFunc(ctx, c.Interrupt)()
	c.Send(&pgproto3.Query{String: prepareAwait(p.options.AwaitPrefix) + "; SHOW max_prepared_transactions"})
	reply, err := c.exchange(1, nil)
	if err != nil {
		c.close()
		return nil, link.Node.Wrap(err)
	}
	most, _ := strconv.Atoi(reply.value) // it is a number
	worker.sizePrepared.Do(func() { worker.prepared = make(chan struct{}, max(1, most/preparedShare)) })
	return c, nil
}

// close waits a moment for the server to end the session, so that the worker never counts more sessions than the pool has.
func (c *Conn) close() {
	if c.SetDeadline(time.Now().Add(time.Second)) == nil {
		c.Send(&pgproto3.Terminate{})
		if c.Flush() == nil {
			_, _ = io.Copy(io.Discard, c.Conn.Conn) // however it ends, there is no more to wait for
		}
	}
	_ = c.Close()
}

// Worker returns the worker's name.
func (c *Conn) Worker() string { return c.link.Node.Name }

// Broken reports whether the connection has been lost.
func (c *Conn) Broken() bool { return c.Status == 0 }

// Release gives the connection back. One that is broken or still in a transaction is closed.
func (c *Conn) Release() {
	if c.Reused = true; c.Status == wire.Idle {
		c.resource.Release()
	} else {
		c.resource.Destroy()
	}
}

// ReservePrepared waits until the gateway may prepare one more transaction on the worker.
func (c *Conn) ReservePrepared(ctx context.Context) (free func(), err error) {
	select {
	case c.worker.prepared <- struct{}{}:
		return func() { <-c.worker.prepared }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Run runs SQL whose rows nobody needs.
func (c *Conn) Run(ctx context.Context, sql string) error {
	c.SendQuery(sql)
	return c.Exchange(ctx, 1, nil)
}

// SendQuery buffers one request.
func (c *Conn) SendQuery(sql string) { c.Send(&pgproto3.Query{String: sql}) }

// A Receiver is given the messages of a reply, and must consume the body of each.
type Receiver interface {
	Receive(from *wire.Conn, h wire.Header) error
}

// Exchange sends the buffered requests and reads their replies, of which the last goes to out, if that is not nil. It returns the
// first error as a *wire.Error. If ctx ends, the requests are canceled, and its cause is what a canceled request returns.
func (c *Conn) Exchange(ctx context.Context, requests int, out Receiver) error {
	answered, canceled := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(canceled)
		c.cancelUntil(context.WithoutCancel(ctx), answered)
	})
	_, err := c.exchange(requests, out)
	// A cancel that is still on its way would hit the next request.
	if close(answered); !stop() {
		<-canceled
	}
	failure := wire.StatementError(err)
	switch {
	case err != nil && c.Broken():
		return wire.Errorf(pgerrcode.ConnectionFailure, "the gateway has lost its connection to %s: %s", c.Worker(), err)
	case failure != nil && failure.Code == pgerrcode.QueryCanceled && wire.StatementError(context.Cause(ctx)) != nil:
		return context.Cause(ctx)
	}
	return err
}

func (c *Conn) cancelUntil(ctx context.Context, answered <-chan struct{}) {
	ctx, stop := context.WithTimeout(ctx, cancelLimit)
	defer stop()
	for {
		_ = wire.Cancel(ctx, &c.cancel, c.endpoint) // it is repeated
		select {
		case <-answered:
			return
		case <-ctx.Done():
			_ = c.Close()
			return
		case <-time.After(cancelInterval):
		}
	}
}

// reply is what the gateway itself needs of a worker's replies.
type reply struct {
	// value is the first column of the last row that was not passed on.
	value   string
	failure *wire.Error
}

func (c *Conn) exchange(requests int, out Receiver) (r reply, err error) {
	c.Status = 0
	if err := c.Flush(); err != nil {
		return r, err
	}
	var status byte
	for ; requests > 0 && err == nil; requests-- {
		if requests > 1 || r.failure != nil {
			status, err = c.readReply(&r, nil)
		} else {
			status, err = c.readReply(&r, out)
		}
		if c.nextEnvironment != nil && r.failure == nil {
			c.environment = c.nextEnvironment
		}
		c.nextEnvironment = nil
	}
	c.prepared.parsing = ""
	if err != nil {
		return r, err
	}
	if c.Status = status; r.failure != nil {
		return r, r.failure
	}
	return r, nil
}

func (c *Conn) readReply(r *reply, out Receiver) (status byte, err error) {
	for err == nil {
		var h wire.Header
		if h, err = c.Next(); err != nil {
			break
		}
		if h.Type == wire.ParseComplete {
			c.prepared.noteParsed()
		}
		switch {
		case h.Type == wire.ReadyForQuery:
			var ready pgproto3.ReadyForQuery
			err = c.Decode(h, wire.SmallLimit, &ready)
			return ready.TxStatus, err
		case h.Type == wire.ErrorResponse:
			var failure *wire.Error
			if failure, err = c.ReadError(h); err == nil && failure.Fatal() {
				err = fmt.Errorf("%s (%s)", failure.Message, failure.Code)
			} else if r.failure == nil {
				r.failure = failure
			}
		case h.Type == wire.ParameterStatus:
			err = c.Skip(h)
		case out != nil:
			err = out.Receive(c.Conn, h)
		case h.Type == wire.DataRow && h.Length <= wire.SmallLimit:
			var row pgproto3.DataRow
			if err = c.Decode(h, wire.SmallLimit, &row); err == nil && len(row.Values) > 0 {
				r.value = string(row.Values[0])
			}
		default:
			err = c.Skip(h)
		}
	}
	return 0, err
}
