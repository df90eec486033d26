package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
)

const (
	loadClients = 4
	loadKeys    = 50
	// loadPace is the least time between two transactions of one client.
	loadPace = 10 * time.Millisecond
)

// CreateTwinned creates tables with the columns k, id, v, n and stamp, and some
// rows. Each has a twin of the same name in schema twin, which is never distributed.
func (c *Cluster) CreateTwinned(rows int, tables ...string) {
	c.t.Helper()
	c.Owner.Exec("CREATE SCHEMA IF NOT EXISTS twin; GRANT USAGE ON SCHEMA twin TO " + AppRole)
	for _, table := range tables {
		for _, name := range []string{table, "twin." + table} {
			c.Owner.Exec(fmt.Sprintf(`CREATE TABLE %[1]s (k bigint, id bigint, v text, n int, stamp bigint, PRIMARY KEY (k, id));
				INSERT INTO %[1]s SELECT i %% %[3]d, i, md5(i::text), 0, 0 FROM generate_series(1, %[2]d) i;
				GRANT ALL ON %[1]s TO %[4]s`, name, rows, loadKeys, AppRole))
		}
	}
}

// EqualTwins fails the test unless each table has exactly its twin's rows. Both are read in one transaction.
func (c *Cluster) EqualTwins(tables ...string) {
	c.t.Helper()
	for _, table := range tables {
		c.Owner.Want("", fmt.Sprintf(`WITH a AS MATERIALIZED (SELECT k, id, md5(v), n, stamp FROM %[1]s), b AS (SELECT k, id, md5(v), n, stamp FROM twin.%[1]s)
			(SELECT 'only in %[1]s', * FROM (TABLE a EXCEPT ALL TABLE b) x LIMIT 5) UNION ALL
			(SELECT 'only in its twin', * FROM (TABLE b EXCEPT ALL TABLE a) x LIMIT 5)`, table))
	}
}

// LoadOptions describes a load.
type LoadOptions struct {
	// Tables were made by CreateTwinned with Rows rows.
	Tables []string
	Rows   int
	Seed   uint64
	// MoveKeys also updates keys, for as long as that is allowed.
	MoveKeys bool
	// Outages makes clients retry after any error. Otherwise only SQLSTATE 40001 is no failure.
	Outages bool
	// NoRetry makes that one a failure too.
	NoRetry bool
	// Gentle slows the clients to a fifth of their pace.
	Gentle bool
}

// Load is clients that insert, update and delete in some tables and their twins, in the same transactions.
type Load struct {
	t       testing.TB
	url     string
	options LoadOptions
	commits atomic.Int64
	stamps  atomic.Int64
	// gate is held shared for each transaction.
	gate    sync.RWMutex
	stopped atomic.Bool
	clients sync.WaitGroup
}

// StartLoad starts a load that goes on until Stop, or the end of the test.
func StartLoad(db *DB, options LoadOptions) *Load {
	l := &Load{t: db.t, url: db.URL, options: options}
	for client := range loadClients {
		l.clients.Go(func() { l.run(client) })
	}
	db.t.Cleanup(l.Stop)
	l.Await(loadClients)
	return l
}

// Await returns once some more transactions have committed.
func (l *Load) Await(commits int64) {
	l.t.Helper()
	target := l.commits.Load() + commits
	Eventually(l.t, "the load commits", func() bool { return l.commits.Load() >= target || l.t.Failed() })
}

// Still runs look while no transaction of the load is open.
func (l *Load) Still(look func()) {
	l.gate.Lock()
	defer l.gate.Unlock()
	look()
}

// Stop returns once each client has committed its last transaction.
func (l *Load) Stop() {
	l.stopped.Store(true)
	l.clients.Wait()
}

func (l *Load) run(client int) {
	ctx := l.t.Context()
	random := rand.New(rand.NewPCG(l.options.Seed, uint64(client)))
	pace := time.NewTicker(loadPace)
	if l.options.Gentle {
		pace.Reset(5 * loadPace)
	}
	defer pace.Stop()
	var conn *pgx.Conn
	defer func() {
		if conn != nil {
			_ = conn.Close(context.Background())
		}
	}()
	for !l.stopped.Load() && ctx.Err() == nil {
		transaction := l.compose(random, client)
		l.gate.RLock()
		for done := false; !done && ctx.Err() == nil; <-pace.C {
			var err error
			if conn == nil || conn.IsClosed() {
				conn, err = pgx.Connect(ctx, l.url)
			}
			if err == nil {
				_, err = conn.Exec(ctx, transaction)
			}
			done = l.settled(ctx, err)
		}
		l.gate.RUnlock()
	}
}

// settled reports whether a transaction needs no other try.
func (l *Load) settled(ctx context.Context, err error) bool {
	switch {
	case err == nil:
		l.commits.Add(1)
	case l.options.MoveKeys && pgerr.HasCode(err, pgerrcode.CheckViolation):
	case l.options.Outages || ctx.Err() != nil || !l.options.NoRetry && pgerr.HasCode(err, pgerrcode.SerializationFailure):
		return false
	default:
		l.t.Errorf("a client of the load with seed %d got: %v", l.options.Seed, err)
		l.stopped.Store(true)
	}
	return true
}

// compose returns a transaction on rows that no other client touches. It can be
// repeated to no further effect, since a crash may leave its outcome unknown.
func (l *Load) compose(random *rand.Rand, client int) string {
	var statements []string
	first := random.IntN(l.options.Rows/loadClients + 10)
	for i := range 1 + random.IntN(3) {
		id, stamp := (first+i)*loadClients+client, l.stamps.Add(1)
		row := fmt.Sprintf("k = %d AND id = %d", id%loadKeys, id)
		var sql string
		switch pick := random.IntN(20); {
		case pick < 6:
			sql = fmt.Sprintf("INSERT INTO @ (k, id, v, n, stamp) SELECT %d, %d, 'new', 0, %d WHERE NOT EXISTS (SELECT FROM @ WHERE %s)", id%loadKeys, id, stamp, row)
		case pick < 9:
			sql = "DELETE FROM @ WHERE " + row
		case pick == 9:
			// Hashes do not compress, so this value is toasted.
			sql = fmt.Sprintf("UPDATE @ SET v = (SELECT string_agg(md5((%d + i)::text), '') FROM generate_series(1, 300) i) WHERE %s", stamp, row)
		case pick == 10 && l.options.MoveKeys:
			sql = fmt.Sprintf("UPDATE @ SET k = %d WHERE %s", loadKeys+stamp, row)
		default:
			sql = fmt.Sprintf("UPDATE @ SET n = n + 1, stamp = %d WHERE %s AND stamp <> %[1]d", stamp, row)
		}
		table := l.options.Tables[random.IntN(len(l.options.Tables))]
		statements = append(statements, strings.ReplaceAll(sql, "@", table), strings.ReplaceAll(sql, "@", "twin."+table))
	}
	return strings.Join(statements, "; ")
}
