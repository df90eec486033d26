package remote

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// endLimit is how long a worker has to end a transaction whose outcome is known.
const endLimit = 5 * time.Second

// branch is a transaction's part on one worker. The link's idea of it outlasts the connection:
// a branch that has only read gives its connection back between two statements.
type branch struct {
	t      *Transaction
	worker topology.NodeID

	// mu is held for the length of a request.
	mu   sync.Mutex
	link *Link
	// open says that the link has started a transaction, and depth counts that and its savepoints.
	open         bool
	serializable bool
	depth        int
	// lost is the error with which a connection was lost that held a part of the transaction.
	lost error
	// finished holds the cursors of statements that have ended, and taken their snapshots with them.
	finished map[string]bool
	// outcome is what the link's COMMIT gets, if another link's has come first.
	outcome error
	rescans rescans
	// awaited is the count of the transaction's news at which the worker's prepared transactions were last waited for.
	awaited uint64

	onWorker
}

// onWorker is the state of a branch's connection. It is zero while there is none.
type onWorker struct {
	conn *pool.Conn
	// repeatable says that the client's whole transaction has this one snapshot.
	repeatable bool
	// snapshotOf is the serial number of the statement whose own transaction this is, or 0.
	snapshotOf uint64
	// wrote says that it has written or locked a row.
	wrote   bool
	applied localState
	// savepoints holds, for each savepoint from s2 on, what a rollback to it restores.
	savepoints []localState
	// cursors holds the open ones, and unclosed those that the link has closed and the worker still has.
	cursors, unclosed map[string]bool
	prepared          map[string]preparedWrite
	// gid is set once the transaction may have been prepared, and freePrepared gives up its place among the prepared ones.
	gid          string
	freePrepared func()
}

// preparedWrite is a statement that a link has prepared.
type preparedWrite struct {
	isUpsert bool
	// updates names the shard of an UPDATE by ctid.
	updates string
}

func (b *branch) begin(serializable bool) {
	b.abandonLink()
	b.open, b.serializable, b.depth, b.outcome = true, serializable, 1, nil
}

// abandonLink rolls back a transaction that a link has started and will not end. What only direct statements have done stays.
func (b *branch) abandonLink() {
	if b.open {
		b.abort()
	}
}

// abort rolls the branch back. It leaves a prepared transaction to recovery.
func (b *branch) abort() {
	b.rollBack()
	b.open, b.serializable, b.lost, b.finished, b.rescans = false, false, nil, nil, rescans{}
}

func (b *branch) rollBack() {
	if b.conn != nil && !b.conn.Broken() && b.conn.Status != wire.Idle {
		_ = b.finish("ROLLBACK") // a connection that stays in its transaction is closed
	}
	b.release()
}

// endReading ends a worker's transaction that has only read. The worker's statistics then count no rollback.
func (b *branch) endReading() {
	if b.conn != nil && !b.wrote && b.conn.Status == wire.InTransaction {
		_ = b.finish("COMMIT") // nothing depends on it
	}
	b.rollBack()
}

// finish runs a statement that must not be interrupted, even by the end of the client's session.
func (b *branch) finish(sql string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.t.ctx), endLimit)
	defer cancel()
	return b.conn.Run(ctx, sql)
}

func (b *branch) release() {
	if b.conn == nil {
		return
	}
	// After an error postgres_fdw leaves its prepared statements behind, and the connection's next user would choose the same names.
	if len(b.prepared) > 0 && b.conn.Status == wire.Idle {
		if b.finish("DEALLOCATE "+strings.Join(slices.Collect(maps.Keys(b.prepared)), "; DEALLOCATE ")) != nil {
			b.conn.Status = 0
		}
	}
	if b.freePrepared != nil {
		b.freePrepared()
	}
	b.t.release(b.worker, b.conn)
	b.onWorker = onWorker{}
}

// releaseIfUnused gives the connection back unless it holds something that the given statement, or a later one, may need.
func (b *branch) releaseIfUnused(s Statement) {
	switch {
	case b.conn == nil, b.wrote, b.repeatable, b.snapshotOf == s.serial:
	case b.snapshotOf != 0:
		if b.finished == nil {
			b.finished = map[string]bool{}
		}
		maps.Copy(b.finished, b.cursors)
		b.endReading()
	case len(b.cursors) == 0:
		b.endReading()
	}
}

// run sends one of the link's own statements to the connection that the branch has.
func (b *branch) run(ctx context.Context, sql string) error {
	return b.checkLoss(b.conn.Run(ctx, sql))
}

// checkLoss gives up a connection that has broken. If that held a part of the transaction, no savepoint can save the rest.
func (b *branch) checkLoss(err error) error {
	if b.conn.Broken() {
		if b.wrote || b.repeatable {
			b.lost = err
		}
		b.release()
	}
	return err
}

func (b *branch) endSavepoint(ctx context.Context, sql string, rollBack bool) error {
	depth := savepointDepth(sql)
	if b.depth = depth - 1; b.lost != nil || depth < 2 || depth-2 >= len(b.savepoints) {
		return b.lost
	}
	b.forgetSavepoint(depth, rollBack)
	return b.run(ctx, sql)
}

func (b *branch) forgetSavepoint(depth int, rollBack bool) {
	if rollBack {
		b.applied = b.savepoints[depth-2]
	}
	b.savepoints = b.savepoints[:depth-2]
}

func (b *branch) closeCursor(ctx context.Context, name string) error {
	if delete(b.finished, name); !b.cursors[name] {
		return nil
	}
	// The end of the statement's own transaction closes its cursors.
	if delete(b.cursors, name); b.snapshotOf != 0 {
		b.unclosed[name] = true
		return nil
	}
	return b.run(ctx, "CLOSE "+name)
}

func (b *branch) deallocate(ctx context.Context, name string) error {
	if _, known := b.prepared[name]; !known {
		return nil
	}
	err := b.run(ctx, "DEALLOCATE "+name)
	if err == nil {
		delete(b.prepared, name)
	}
	return err
}

// forward runs a request on the worker, within the client's transaction, and writes the reply to out.
func (b *branch) forward(ctx context.Context, r linkRequest, out *wire.Spool) error {
	if !b.open {
		return wire.Violationf("a link has sent a statement outside a transaction")
	}
	if b.lost != nil {
		return b.lost
	}
	s := b.t.current()
	fetches := strings.HasPrefix(r.sql, "FETCH ")
	if !fetches && (s.OwnSnapshot || b.snapshotOf != 0) {
		b.releaseIfUnused(s)
	}
	if s.OwnSnapshot && r.writes && (b.conn == nil || b.snapshotOf != 0) {
		return wire.Errorf(pgerrcode.ReadOnlySQLTransaction, "a query that calls no volatile function has tried to write or lock rows of a distributed table").
			WithHint("Declare as VOLATILE every function that writes, or that calls one which does.")
	}
	isUpsert := b.prepared[r.statement].isUpsert
	if shard := b.prepared[r.statement].updates; shard != "" {
		b.rescans.during(s).noteUpdate(shard, r.bind)
	}
	if r.sql != "" {
		r.sql, isUpsert = restoreUpsert(restoreLocks(r.sql, s), s.Upserts)
	}
	if r.writes {
		r.sql = b.rescans.during(s).hideUpdates(r.sql)
	}
	// After a worker's restart, every connection in its pool may fail once.
	for triesLeft := b.t.Pools.Size() + 1; ; triesLeft-- {
		again, err := b.send(ctx, r, s, isUpsert, out)
		if !again || ctx.Err() != nil || triesLeft == 0 {
			return err
		}
		out.Reset()
	}
}

// send is one try at a request. It reports whether another, on a new transaction, would be as good as the first.
func (b *branch) send(ctx context.Context, r linkRequest, s Statement, isUpsert bool, out *wire.Spool) (again bool, err error) {
	fresh := b.conn == nil
	if err := b.connect(ctx, false); err != nil {
		return false, err
	}
	n := needs{environment: s.settings.Links, depth: b.depth, awaits: r.runs && !strings.HasPrefix(r.sql, "FETCH ")}
	if isUpsert && s.UpsertEnvironment != nil {
		n.environment = s.UpsertEnvironment
	}
	requests := b.sendPrelude(n, s, fresh)
	// A scan that is repeated with other parameters declares its cursor again.
	if cursor := declaredCursor(r.sql); b.unclosed[cursor] {
		delete(b.unclosed, cursor)
		b.conn.SendQuery("CLOSE " + cursor)
		requests++
	}
	r.sendTo(b.conn.Conn)
	if err = b.conn.Exchange(ctx, requests+1, out); err == nil {
		b.note(r, isUpsert)
		return false, nil
	}
	// A pooled connection may have been closed while it was idle. A shard's guard refuses a snapshot from before the shard's
	// rewrite, which a READ COMMITTED client must not notice.
	again = fresh && b.conn.Broken() && b.conn.Reused ||
		b.snapshotOf != 0 && len(b.cursors) == 0 && !b.conn.Broken() && wire.StatementError(err).Code == pgerrcode.SerializationFailure
	if again || fresh {
		// The request may have run although its prelude has failed.
		if b.conn.Status != wire.InFailed {
			b.note(r, isUpsert)
		}
		b.rollBack()
		return again, err
	}
	return false, b.checkLoss(err)
}

// connect gives the branch a connection, unless it has one.
func (b *branch) connect(ctx context.Context, briefly bool) (err error) {
	if b.conn != nil {
		return nil
	}
	if b.conn, err = b.t.acquire(ctx, b.worker, briefly); err == nil && !briefly {
		b.cursors, b.unclosed, b.prepared = map[string]bool{}, map[string]bool{}, map[string]preparedWrite{}
	}
	return err
}

// note records what a request has left on the worker.
func (b *branch) note(r linkRequest, isUpsert bool) {
	b.wrote = b.wrote || r.writes
	if cursor := declaredCursor(r.sql); cursor != "" {
		b.cursors[cursor] = true
		delete(b.finished, cursor)
	}
	if r.sql != "" && r.statement != "" {
		b.prepared[r.statement] = preparedWrite{isUpsert: isUpsert, updates: updatedShard(r.sql)}
	}
}
