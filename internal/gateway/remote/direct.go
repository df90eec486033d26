package remote

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// keptPortal is the worker's portal for a direct statement whose rows the client fetches in parts.
const keptPortal = "shardhelm_portal"

// Direct is a statement that the gateway sends to a worker itself.
type Direct struct {
	Worker topology.NodeID
	// SQL is nil to fetch more rows of the statement before.
	SQL   []byte
	Types []uint32
	// Bind holds its parameters and the formats of its columns.
	Bind pgproto3.Bind
	// Reused says that the same SQL is likely to come again. It must then always mean the same.
	Reused bool
	// Writes says that it writes or locks rows.
	Writes bool
	// MaxRows limits the rows of this request. With KeepsPortal, the rest can be fetched until DropPortal is called.
	MaxRows     uint32
	KeepsPortal bool

	Environment *pool.Environment
	// Depth counts the client's transaction and its savepoints.
	Depth int
	// Deadline, unless it is zero, is when the client's statement_timeout ends.
	Deadline time.Time
	Reply    Receiver
}

// A Receiver is given the reply to a direct statement.
type Receiver interface {
	pool.Receiver
	// Began reports whether it has been given anything that it cannot take back.
	Began() bool
}

// HeardCoordinator says that the client may have seen a transaction on the coordinator that is still only prepared on the workers.
func (t *Transaction) HeardCoordinator() { t.news++ }

// RunDirect runs direct statements within the client's transaction, each on another worker and all at once.
// It must be called between BeginStatement and EndStatement.
func (t *Transaction) RunDirect(statements ...*Direct) error {
	ctx, done := t.track(nil)
	defer done()
	if deadline := statements[0].Deadline; !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, deadline, wire.Errorf(pgerrcode.QueryCanceled, "canceling statement due to statement timeout"))
		defer cancel()
	}
	// Waiting for a row's lock on one worker shows a commit, as the coordinator does. Its part on another may not be there yet.
	if t.latest != 0 && (len(statements) > 1 || t.latest != statements[0].Worker) {
		t.news++
	}
	var err error
	if first := statements[0]; len(statements) == 1 {
		err = t.branchOn(first.Worker).runDirect(ctx, first)
		if first.Writes {
			t.latest = first.Worker
		}
	} else {
		err = inParallel(statements, func(d *Direct) error { return t.branchOn(d.Worker).runDirect(ctx, d) })
	}
	return t.underApplicationNames(err)
}

func (b *branch) runDirect(ctx context.Context, d *Direct) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lost != nil {
		return b.lost
	}
	s := b.t.current()
	if b.releaseIfUnused(s); d.SQL == nil && !b.cursors[keptPortal] {
		return wire.Errorf(pgerrcode.InvalidCursorName, `portal "" does not exist`)
	}
	// After a worker's restart, every connection in its pool may fail once.
	for triesLeft := b.t.Pools.Size() + 1; ; triesLeft-- {
		again, err := b.sendDirect(ctx, d, s)
		if !again || ctx.Err() != nil || triesLeft == 0 {
			return err
		}
	}
}

// sendDirect is one try at a direct statement. It reports whether another, on a new connection, would be as good as the first.
func (b *branch) sendDirect(ctx context.Context, d *Direct, s Statement) (again bool, err error) {
	fresh := b.conn == nil
	// A query under READ COMMITTED leaves nothing that the rest of the transaction needs, so it is a transaction by itself.
	alone := fresh && !d.Writes && !d.KeepsPortal && !s.settings.Repeatable
	if err := b.connect(ctx, alone); err != nil {
		return false, err
	}
	requests, awaits := 1, b.awaited != b.t.news && d.SQL != nil
	if alone {
		if requests += b.conn.SendEnvironment(d.Environment); awaits {
			b.conn.SendQuery(pool.AwaitPrepared)
			requests++
		}
	} else {
		b.t.used.Store(true)
		b.serializable = b.serializable || s.settings.Serializable
		requests += b.sendPrelude(needs{environment: d.Environment, depth: d.Depth, awaits: awaits}, s, fresh)
	}
	// A shard's guard is checked as a statement is planned, and a snapshot that is too old must not get around that.
	d.sendTo(b.conn, d.Reused && !b.repeatable)
	if err = b.conn.Exchange(ctx, requests, d.Reply); err == nil && awaits {
		b.awaited = b.t.news
	}
	switch {
	case alone, fresh && err != nil:
		again = b.conn.Broken() && b.conn.Reused && !d.Reply.Began()
		b.rollBack()
		return again, err
	case err != nil:
		return false, b.checkLoss(err)
	}
	if b.wrote = b.wrote || d.Writes; d.KeepsPortal {
		b.cursors[keptPortal] = true
	}
	return false, nil
}

func (d *Direct) sendTo(conn *pool.Conn, prepared bool) {
	d.Bind.DestinationPortal, d.Bind.PreparedStatement = "", ""
	if d.KeepsPortal {
		d.Bind.DestinationPortal = keptPortal
	}
	if d.SQL != nil {
		if d.KeepsPortal {
			conn.Send(&pgproto3.Close{ObjectType: wire.OfPortal, Name: keptPortal})
		}
		if prepared {
			d.Bind.PreparedStatement = conn.Prepare(d.SQL, d.Types)
		} else {
			conn.Send(&pgproto3.Parse{Query: string(d.SQL), ParameterOIDs: d.Types})
		}
		conn.Send(&d.Bind)
	}
	conn.Send(&pgproto3.Execute{Portal: d.Bind.DestinationPortal, MaxRows: d.MaxRows})
	conn.SendBody(wire.Sync, nil)
}

// DropPortal says that no more rows will be fetched of a direct statement.
func (t *Transaction) DropPortal(worker topology.NodeID) {
	b := t.branchOn(worker)
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.cursors, keptPortal)
}

// EndSavepoint releases the savepoint of some depth, or rolls back to it and then does, on the workers on which no link has done so.
// It must be called once the coordinator has. A worker that fails at it has lost the transaction.
func (t *Transaction) EndSavepoint(depth int, rollBack bool) {
	if !t.used.Load() {
		return
	}
	sql := fmt.Sprintf("RELEASE SAVEPOINT s%d", depth)
	if rollBack {
		sql = fmt.Sprintf("ROLLBACK TO SAVEPOINT s%d; %s", depth, sql)
	}
	branches, unlock := t.lockBranches()
	defer unlock()
	for _, b := range branches {
		if depth-2 >= len(b.savepoints) {
			continue
		}
		b.forgetSavepoint(depth, rollBack)
		if err := b.finish(sql); err != nil {
			b.lost = err
			b.rollBack()
		}
	}
}
