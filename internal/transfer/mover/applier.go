package mover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/semaphore"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/jobs/twophase"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	leastWeight = 256
	batchWeight = 1 << 20
	// gatherTime is how long an applier waits for more transactions, so that one commit covers many.
	gatherTime = 50 * time.Millisecond
	// maxPrepared bounds the memory that an applier takes on its node.
	maxPrepared = 1024
)

// change is one statement for one part, or the end of a source's transaction.
type change struct {
	statement *statement
	part      int
	params    [][]byte
	ends      position
}

// weight is about the memory that the change takes.
func (c change) weight() int64 {
	const perValue = 24
	weight := leastWeight
	for _, param := range c.params {
		weight += perValue + len(param)
	}
	return int64(min(weight, leastQueueBudget))
}

type use struct {
	statement *statement
	part      int
}

// applier replays one stream's changes on one node. It commits only where the
// source did, together with its position, so each change takes effect once.
type applier struct {
	stream     *stream
	conn       *cluster.Conn
	queue      chan change
	flush      chan struct{}
	queueSpace *semaphore.Weighted
	// resumed is the node's position when this applier began; applied is its position now.
	resumed, applied position
	prepared         map[use]string
	setUp            map[Location]bool
}

func newApplier(ctx context.Context, s *stream, conn *cluster.Conn, queueSpace *semaphore.Weighted, confirmed pglogrepl.LSN) (*applier, error) {
	conn.MarkNotReusable() // resetting a session leaves its prepared statements
	// A plan made while a target was small must stay good as it grows.
	if err := conn.Run(ctx, "SET enable_seqscan = off", s.setSearchPath()); err != nil {
		return nil, err
	}
	resumed, err := s.readPosition(ctx, conn, confirmed)
	if err != nil {
		return nil, err
	}
	return &applier{
		stream: s, conn: conn, queueSpace: queueSpace, queue: make(chan change, s.queueBudget/leastWeight), flush: make(chan struct{}, 1),
		resumed: resumed, applied: resumed, prepared: map[use]string{}, setUp: map[Location]bool{},
	}, nil
}

func (a *applier) run(ctx context.Context) error {
	var batch []change
	for {
		var weight int64
		var err error
		if batch, weight, err = a.gather(ctx, batch[:0]); err != nil {
			return err
		}
		whole := 0
		for i, c := range batch {
			if c.ends.lsn != 0 {
				whole = i + 1
			}
		}
		if whole > 0 {
			if err := a.commit(ctx, batch[:whole]); err != nil {
				return a.conn.Node.Wrap(err)
			}
		}
		if err := a.execute(ctx, batch[whole:]); err != nil {
			return a.conn.Node.Wrap(err)
		}
		clear(batch)
		a.queueSpace.Release(weight)
	}
}

// gather returns the next changes: as many as fit a batch, or as came in a moment.
func (a *applier) gather(ctx context.Context, batch []change) (_ []change, weight int64, err error) {
	if a.conn.PgConn().TxStatus() != 'I' && len(a.queue) == 0 {
		defer a.conn.KeepAlive(ctx)()
	}
	var enough <-chan time.Time
	var flush <-chan struct{}
	for flushed := false; weight < batchWeight && (!flushed || len(a.queue) > 0); {
		select {
		case c := <-a.queue:
			if batch, weight = append(batch, c), weight+c.weight(); enough == nil {
				enough, flush = time.After(gatherTime), a.flush
			}
		case <-enough:
			flushed = true
		case <-flush:
			flushed = true
		case <-ctx.Done():
			return nil, 0, context.Cause(ctx)
		}
	}
	return batch, weight, nil
}

func (a *applier) commit(ctx context.Context, batch []change) error {
	if err := a.execute(ctx, batch); err != nil {
		return err
	}
	reached := batch[len(batch)-1].ends
	if err := a.stream.writePosition(ctx, a.conn, a.applied, reached); err != nil {
		return err
	}
	if err := twophase.CommitAlone(ctx, a.conn); err != nil {
		return err
	}
	fault.At(ctx, fault.AfterApply)
	a.applied = reached
	a.stream.markCommitted(a.conn.Node.ID, reached.lsn)
	return nil
}

var errAppliedElsewhere = &lockwait.RetryError{Reason: "an earlier connection has applied changes meanwhile"}

// execute runs changes in one round trip, in the open transaction or a new one.
func (a *applier) execute(ctx context.Context, changes []change) error {
	if len(changes) == 0 {
		return nil
	}
	if a.conn.PgConn().TxStatus() == 'I' {
		// A deferrable constraint need only hold where the source's transaction ended.
		if err := a.conn.Run(ctx, "BEGIN", "SET CONSTRAINTS ALL DEFERRED"); err != nil {
			return err
		}
	}
	changes = slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return c.statement == nil })
	if len(changes) == 0 {
		return nil
	}
	var batch pgconn.Batch
	for _, c := range changes {
		if err := a.add(ctx, &batch, c); err != nil {
			return a.wrapError(ctx, c, err)
		}
	}
	results := a.conn.PgConn().ExecBatch(ctx, &batch)
	done := 0
	for ; results.NextResult(); done++ {
		tag, err := results.ResultReader().Close()
		if err != nil {
			break
		}
		if changes[done].statement.hitsOne && tag.RowsAffected() != 1 {
			_ = results.Close() // the transaction is rolled back anyway
			return a.wrapError(ctx, changes[done], fmt.Errorf("%w: a change to one row was replayed as %s", ErrMismatch, tag))
		}
	}
	err := results.Close()
	if err != nil && done < len(changes) {
		return a.wrapError(ctx, changes[done], err)
	}
	return err
}

func (a *applier) add(ctx context.Context, batch *pgconn.Batch, c change) error {
	name, known := a.prepared[use{c.statement, c.part}]
	if !known {
		target := c.statement.table.target(c.part)
		if c.statement.setup != nil && !a.setUp[target] {
			if err := a.conn.Run(ctx, c.statement.setup(target.Name)); err != nil {
				return err
			}
			a.setUp[target] = true
		}
		if len(a.prepared) == maxPrepared {
			batch.ExecParams(c.statement.sql(target.Name), c.params, nil, nil, nil)
			return nil
		}
		name = "change " + strconv.Itoa(len(a.prepared))
		if _, err := a.conn.PgConn().Prepare(ctx, name, c.statement.sql(target.Name), nil); err != nil {
			return err
		}
		a.prepared[use{c.statement, c.part}] = name
	}
	batch.ExecPrepared(name, c.params, nil, nil)
	return nil
}

// wrapError names the shard on which a change failed, unless the failure can be retried.
func (a *applier) wrapError(ctx context.Context, c change, err error) error {
	if ctx.Err() != nil || lockwait.IsRetryable(err) {
		return err
	}
	run := a.stream.run
	// A change fails too if another connection of ours has just committed it.
	applied, askErr := cluster.Query(ctx, run.Cluster, a.conn.Node, func(q *queries.Queries) (int64, error) { return q.GetStream(ctx, a.stream.name) })
	if askErr == nil && pglogrepl.LSN(applied) > a.applied.lsn {
		return errors.Join(errAppliedElsewhere, err)
	}
	return run.Fail(c.statement.table.Cells[c.part], c.statement.table.wrapError(run.Nodes, c.part, err))
}
