// Package backup takes what a backup of the whole cluster needs at one moment, in which no transaction is half committed: a restore
// point on every node, or the snapshots of an export.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// workLimit bounds what is done while the locks are held.
	workLimit = 2 * time.Second
	poll      = 2 * time.Millisecond
	// MaxLockTimeout is below PostgreSQL's default deadlock_timeout, so that the barrier gives way before a server could end a client instead.
	MaxLockTimeout = 900 * time.Millisecond
)

// Barrier keeps every transaction that spans nodes from committing, for a moment:
//
//  1. It locks every router and reference table against writes. A transaction holds such a lock until its links have committed.
//  2. It locks the commit records, so that no gateway or job can decide a commit, and the generations.
//  3. It waits until the commits that were decided have reached all their nodes.
//
// Reads go on, and so do transactions that write on a single node.
type Barrier struct {
	Cluster *cluster.Cluster
	// Conns holds an idle connection to each node, the coordinator's first.
	Conns []*cluster.Conn
	Locks lockwait.Policy
	// Waiting is told why an attempt has failed.
	Waiting func(reason string)

	// contended is the table that the last attempt did not get. The next takes it first.
	contended sqltext.Name
}

// errChanged ends an attempt during which a job has changed the cluster's tables.
var errChanged = errors.New("a job has changed the tables meanwhile")

// Hold calls work once, with the barrier up. No attempt holds up a write for longer than the lock timeout before that.
func (b *Barrier) Hold(ctx context.Context, work func(context.Context) error) error {
	for began := time.Now(); ; {
		waitedFor, err := b.raise(ctx)
		if err == nil {
			working, cancel := context.WithTimeout(ctx, workLimit)
			defer cancel()
			// A connection that has been lost has lost its locks too.
			return errors.Join(work(working), b.lower(ctx))
		}
		if lost := b.lower(ctx); lost != nil || ctx.Err() != nil || !gaveWay(err) {
			return cmp.Or(lost, err)
		}
		if time.Since(began) > b.Locks.RetryFor {
			return verdict.Problemf("table_locked", "For %s, no moment came without an open write. The last attempt waited for %s. "+
				"The Locks page shows the sessions.", b.Locks.RetryFor, waitedFor).Err()
		}
		b.Waiting("Waiting for " + waitedFor + ".")
		if err := cluster.Sleep(ctx, b.Locks.Timeout); err != nil {
			return err
		}
	}
}

func gaveWay(err error) bool {
	return errors.Is(err, errChanged) || errors.Is(err, context.DeadlineExceeded) ||
		pgerr.HasCode(err, pgerrcode.QueryCanceled, pgerrcode.DeadlockDetected, pgerrcode.UndefinedTable)
}

func (b *Barrier) routers() []*cluster.Conn {
	// A routing worker's clients hold locks on the coordinator, so that comes last.
	return append(slices.DeleteFunc(slices.Clone(b.Conns[1:]), func(conn *cluster.Conn) bool { return !conn.Node.Routing }), b.Conns[0])
}

func activeTables(ctx context.Context, q *queries.Queries) (names []sqltext.Name, err error) {
	tables, err := topology.LoadTables(ctx, q)
	for _, t := range tables.Where(topology.Table.Active) {
		names = append(names, t.Name)
	}
	return names, err
}

// raise also returns what it was waiting for last.
func (b *Barrier) raise(ctx context.Context) (waitedFor string, err error) {
	coordinator := b.Conns[0]
	tables, err := activeTables(ctx, coordinator.Q)
	if err != nil {
		return "the list of tables", coordinator.Node.Wrap(err)
	}
	order := slices.Clone(tables)
	if i := slices.Index(order, b.contended); i > 0 {
		order[0], order[i] = order[i], order[0]
	}
	// The server's own timeouts end a wait, which leaves the connections usable.
	deadline := time.Now().Add(b.Locks.Timeout)
	for _, conn := range b.routers() {
		if err := conn.Run(ctx, "BEGIN"); err != nil {
			return conn.Node.Name, err
		}
		for _, table := range order {
			if err := lockBefore(ctx, conn, "ONLY "+table.String(), deadline); err != nil {
				b.contended = table
				return fmt.Sprintf("a transaction that writes to %s on %s", table, conn.Node), err
			}
		}
	}
	if err := lockBefore(ctx, coordinator, "shardhelm.commit_records, shardhelm.generations", deadline); err != nil {
		return "a commit to be decided", err
	}
	if now, err := activeTables(ctx, coordinator.Q); err != nil || !slices.Equal(now, tables) {
		return "a job", cmp.Or(coordinator.Node.Wrap(err), errChanged)
	}
	return "a commit to reach all its nodes", b.awaitDecided(ctx, deadline)
}

func lockBefore(ctx context.Context, conn *cluster.Conn, tables string, deadline time.Time) error {
	left := time.Until(deadline).Milliseconds()
	if left <= 0 {
		return context.DeadlineExceeded
	}
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(workLimit)) // for a node that has frozen
	defer cancel()
	return conn.Run(ctx, fmt.Sprintf("SET LOCAL statement_timeout = %d", left), "LOCK TABLE "+tables+" IN SHARE MODE", "SET LOCAL statement_timeout = 0")
}

func (b *Barrier) awaitDecided(ctx context.Context, deadline time.Time) error {
	records, err := b.Conns[0].Q.ListCommitRecords(ctx)
	if err != nil || len(records) == 0 {
		return b.Conns[0].Node.Wrap(err)
	}
	decided := func(prepared queries.ListPreparedTransactionsRow) bool {
		return slices.ContainsFunc(records, func(r queries.ShardhelmCommitRecord) bool { return strings.HasPrefix(prepared.GID, r.Attempt+":") })
	}
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(workLimit))
	defer cancel()
	return cluster.OnEach(b.Conns, func(conn *cluster.Conn) error {
		for {
			prepared, err := conn.Q.ListPreparedTransactions(ctx, b.Cluster.JobPrefix())
			if err != nil || !slices.ContainsFunc(prepared, decided) {
				return err
			}
			if time.Now().After(deadline) || cluster.Sleep(ctx, poll) != nil {
				return context.DeadlineExceeded
			}
		}
	})
}

func (b *Barrier) lower(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workLimit)
	defer cancel()
	return cluster.OnEach(b.routers(), func(conn *cluster.Conn) error {
		if !conn.IsClosed() && conn.PgConn().TxStatus() == 'I' {
			return nil
		}
		return conn.Run(ctx, "ROLLBACK")
	})
}
