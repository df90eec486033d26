package cluster

import (
	"context"
	"errors"
	"io"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// idleLimit is how long a node lets one of our transactions sit idle. It is
	// what frees the locks of a console that froze with its sockets open.
	idleLimit = "15s"
	heartbeat = 2 * time.Second
	// cancelGrace is how long a node has to answer a cancel or a goodbye.
	cancelGrace = 2 * time.Second
)

// Session says what a dedicated connection is for.
type Session struct {
	// Name is its application_name.
	Name string
	// AsApplication leaves the search path, time zone and formats at the database's own defaults.
	AsApplication bool
	// Replication makes it a logical replication connection.
	Replication bool
	// BulkRead makes CopyOut read rows in bulk, ahead of the driver.
	BulkRead bool
}

// Conn is a dedicated connection to a node. Cancelling a context cancels the running statement there.
type Conn struct {
	*pgx.Conn
	Node Node
	// Q runs on this connection.
	Q *queries.Queries

	unsupervise func()
	released    bool
	// heartbeats ticks on between calls of KeepAlive, since many short waits in a row leave a transaction as idle as one long wait.
	heartbeats <-chan time.Time
	// bulkReader is set for a session with BulkRead.
	bulkReader *bulkReader
	// pooled is set for a connection from a pool, and pool for as long as it may go back there.
	pooled *pgxpool.Conn
	pool   *sparePool
}

// connState is what stays with a connection from one user to the next.
type connState struct {
	canceler *canceler
	// defaults is what its database's and role's settings were when the session began.
	defaults *string
	opened   time.Time
}

const stateKey = "shardhelm"

func (c *Conn) state() *connState {
	return c.PgConn().CustomData()[stateKey].(*connState) //nolint:forcetypeassert // sessionConfig stores nothing else
}

func newConn(node Node, raw *pgx.Conn) *Conn {
	return &Conn{Conn: raw, Node: node, Q: queries.New(prepared{raw}), unsupervise: func() {}}
}

// Connect opens a dedicated connection.
func (n Node) Connect(ctx context.Context, session Session) (*Conn, error) {
	config, err := n.sessionConfig(session)
	if err != nil {
		return nil, n.Wrap(err)
	}
	var in *bulkReader
	if session.BulkRead {
		config.ConnConfig.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
			in = newBulkReader(r)
			return pgproto3.NewFrontend(in, w)
		}
	}
	raw, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return nil, n.Wrap(err)
	}
	conn := newConn(n, raw)
	conn.bulkReader = in
	if err := conn.initSession(ctx, config.ConnConfig.RuntimeParams["application_name"], config.ConnConfig.ConnectTimeout); err != nil {
		conn.Release(ctx)
		return nil, n.Wrap(err)
	}
	return conn, nil
}

func (n Node) sessionConfig(session Session) (*pgxpool.Config, error) {
	pool, err := n.poolConfig()
	if err != nil {
		return nil, err
	}
	config := pool.ConnConfig
	if !session.AsApplication {
		maps.Copy(config.RuntimeParams, uniformSettings)
		config.RuntimeParams["plan_cache_mode"] = "force_generic_plan"
	}
	if session.Name != "" {
		config.RuntimeParams["application_name"] = session.Name
	}
	if session.Replication {
		config.RuntimeParams["replication"] = "database"
		config.RuntimeParams["wal_sender_timeout"] = "60s"
		// An exported snapshot lives in an idle transaction that no heartbeat may touch.
		config.RuntimeParams["idle_in_transaction_session_timeout"] = "0"
	}
	// SQL that is made up on the spot runs once.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		handler := &canceler{conn: conn, node: n.Name}
		conn.CustomData()[stateKey] = &connState{canceler: handler, opened: time.Now()}
		return handler
	}
	config.RuntimeParams = StartupParameters(config.RuntimeParams)
	dialSockets(&config.Config, 0)
	return pool, nil
}

var errStaleDefaults = errors.New("the settings of the database or the role have changed since the session began")

// initSession names the session. It returns an error for one that does not answer in time, or whose settings a new session would not get.
func (c *Conn) initSession(ctx context.Context, name string, timeout time.Duration) error {
	state := c.state()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	results, err := c.RunWithResults(ctx, []string{
		"SELECT pg_catalog.array_agg(s::pg_catalog.text ORDER BY setdatabase, setrole) FROM pg_catalog.pg_db_role_setting s",
		"SET application_name = " + sqltext.Literal(name), optionalSettings,
	})
	if err != nil {
		return err
	}
	defaults := string(results[0].Rows[0][0])
	if state.defaults != nil && *state.defaults != defaults {
		return errStaleDefaults
	}
	state.defaults = &defaults
	return nil
}

// MarkNotReusable keeps a connection from being used again, after SQL that may have left state which cannot be reset.
func (c *Conn) MarkNotReusable() { c.pool = nil }

// optionalSettings are those that not every version or platform has. The second
// makes a node stop a long statement once its console has died.
const optionalSettings = `SELECT
	CASE WHEN pg_catalog.current_setting('transaction_timeout', true) <> '0' THEN pg_catalog.set_config('transaction_timeout', '0', false) END,
	CASE WHEN pg_catalog.version() LIKE '%linux%' THEN pg_catalog.set_config('client_connection_check_interval', '1s', false) END`

// Run sends statements in one round trip. Outside a transaction they commit together.
func (c *Conn) Run(ctx context.Context, statements ...string) error {
	_, err := c.RunWithResults(ctx, statements)
	return c.Node.Wrap(err)
}

// RunWithResults is Run for a caller that must know which statement failed. It
// returns the results of those before it, and the bare error.
func (c *Conn) RunWithResults(ctx context.Context, statements []string) ([]*pgconn.Result, error) {
	if len(statements) == 0 {
		return nil, nil
	}
	// The line break ends any comment at the end of a statement.
	results, err := c.PgConn().Exec(ctx, strings.Join(statements, "\n;")).ReadAll()
	if last := len(results) - 1; last >= 0 && results[last].Err != nil {
		results = results[:last]
	}
	return results, err
}

// KeepAlive keeps an idle transaction from timing out. The connection must not
// be used until stop has returned.
func (c *Conn) KeepAlive(ctx context.Context) (stop func()) {
	if c.heartbeats == nil {
		c.heartbeats = time.Tick(heartbeat)
	}
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-c.heartbeats:
				if c.Ping(ctx) != nil {
					return // the connection's next use reports it
				}
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		beating.Wait()
	})
}

// Release rolls back whatever is open and gives up the connection, also on a cancelled context.
func (c *Conn) Release(ctx context.Context) {
	if c.released {
		return
	}
	c.released = true
	c.unsupervise()
	// A cancel request that is still on its way would hit the connection's next user.
	reusable := c.pool != nil && !c.state().canceler.used.Load()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelGrace)
	defer cancel()
	if raw := c.PgConn(); !raw.IsClosed() && !raw.IsBusy() {
		// Closing would roll back too, but without waiting for the locks to go.
		var statements []string
		if raw.TxStatus() != 'I' {
			statements = append(statements, "ROLLBACK")
		}
		if reusable {
			statements = append(statements, resetSession...)
		}
		if c.Run(ctx, statements...) == nil && reusable && c.pool.keep(c.pooled) {
			return
		}
	}
	if c.pooled != nil {
		c.pooled.Hijack()
	}
	_ = c.Close(ctx)
}

// OnEach works on some connections at once, and returns the first error with its node's name.
func OnEach(conns []*Conn, work func(*Conn) error) error {
	var working errgroup.Group
	for _, conn := range conns {
		working.Go(func() error { return conn.Node.Wrap(work(conn)) })
	}
	return working.Wait()
}

// ReleaseAll releases some connections at once. Nil ones are left out.
func ReleaseAll(ctx context.Context, conns ...*Conn) {
	var releasing sync.WaitGroup
	for _, conn := range conns {
		if conn != nil {
			releasing.Go(func() { conn.Release(ctx) })
		}
	}
	releasing.Wait()
}
