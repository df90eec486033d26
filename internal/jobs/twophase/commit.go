// Package twophase commits transactions on several nodes as one, and settles
// those that a crash left in doubt.
package twophase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	decideTimeout = 10 * time.Second
	// finishTimeout is how long routers stay locked for a slow worker's commit.
	finishTimeout = 1500 * time.Millisecond
)

// Transaction holds the open transactions, one per lane, of one attempt at a step.
type Transaction struct {
	Run  *jobs.Run
	Step string
	// Control is an idle connection to the coordinator. Its transaction makes the decision.
	Control *cluster.Conn
	// Shards and Routers are the lanes, each inside its transaction.
	Shards, Routers []*cluster.Conn
	// Unlocked is called as soon as every lane has committed.
	Unlocked func()
}

// lane is one prepared transaction.
type lane struct {
	conn *cluster.Conn
	gid  string
}

// Commit commits on every node or on none.
//
// It reports whether every node has confirmed the commit. After an error, or if a node has not confirmed, the outcome may be
// unknown, and the caller must learn it from AwaitOutcome.
func (t Transaction) Commit(ctx context.Context) (confirmed bool, err error) {
	attempt := t.Run.Prefix() + t.Step + ":" + t.Run.NextAttempt()
	var lanes []lane
	for i, conn := range slices.Concat(t.Shards, t.Routers) {
		lanes = append(lanes, lane{conn: conn, gid: attempt + ":" + strconv.Itoa(i)})
	}

	// While this lock is held, recovery leaves the attempt alone.
	if err := t.Control.Run(ctx, "BEGIN", sqltext.AdvisoryLock(attempt)); err != nil {
		return false, err
	}
	fault.At(ctx, fault.BeforePrepare)
	stopHeartbeat := t.Control.KeepAlive(ctx)
	err = prepare(ctx, lanes)
	stopHeartbeat()
	if err == nil {
		t.Run.Update(func(p *jobs.Progress) { p.Replace(jobs.CellPrepared, jobs.CellRunning) })
		fault.At(ctx, fault.AfterPrepare)
		err = context.Cause(ctx)
	}

	// From here on not even a shutdown may interrupt, because the prepared lanes' locks block the application.
	ctx = context.WithoutCancel(ctx)
	if err == nil {
		err = t.record(ctx, attempt, lanes)
	}
	if err != nil {
		_ = endAllPrepared(ctx, "ROLLBACK", lanes) // recovery rolls back what this cannot reach
		return false, err
	}
	if err := t.decide(ctx); err != nil {
		// The commit record may or may not have been committed. Only recovery can safely find out which.
		t.Control.Release(ctx)
		return false, err
	}
	fault.At(ctx, fault.AfterDecision)

	// Routers commit last: a query let through while a rewritten shard is still
	// prepared would have to be refused by the shard's guard.
	shardsErr := endAllPrepared(ctx, "COMMIT", lanes[:len(t.Shards)])
	fault.At(ctx, fault.BetweenCommits)
	if errors.Join(shardsErr, endAllPrepared(ctx, "COMMIT", lanes[len(t.Shards):])) != nil {
		return false, nil
	}
	t.Unlocked()
	ctx, cancel := context.WithTimeout(ctx, finishTimeout)
	defer cancel()
	return t.Control.Q.DeleteCommitRecord(ctx, attempt) == nil, nil
}

func prepare(ctx context.Context, lanes []lane) error {
	var group errgroup.Group
	for _, l := range lanes {
		group.Go(func() error {
			tag, err := l.conn.Exec(ctx, "PREPARE TRANSACTION "+sqltext.Literal(l.gid))
			if pgerr.HasCode(err, pgerrcode.OutOfMemory) {
				// Others took the last prepared transactions after the capacity check.
				return &lockwait.RetryError{Reason: l.conn.Node.Wrap(err).Error()}
			}
			// PREPARE TRANSACTION raises no error in a failed transaction; it only returns the command tag ROLLBACK.
			if err == nil && tag.String() != "PREPARE TRANSACTION" {
				err = fmt.Errorf("PREPARE TRANSACTION answered %s", tag)
			}
			return l.conn.Node.Wrap(err)
		})
	}
	return group.Wait()
}

// record writes the commit record, which counts only once decide has committed it.
func (t Transaction) record(ctx context.Context, attempt string, lanes []lane) error {
	ctx, cancel := context.WithTimeout(ctx, decideTimeout)
	defer cancel()
	record := queries.InsertCommitRecordParams{Attempt: attempt, JobID: t.Run.ID}
	for _, l := range lanes {
		record.NodeIds = append(record.NodeIds, int32(l.conn.Node.ID))
	}
	slices.Sort(record.NodeIds)
	record.NodeIds = slices.Compact(record.NodeIds)
	// The lock on the job's row makes a new owner wait for this decision, or makes this owner wait and then see the new epoch.
	held, err := t.Control.Q.HoldOwnedJob(ctx, queries.HoldOwnedJobParams{ID: t.Run.ID, Epoch: t.Run.Epoch, ServerStart: t.Run.ServerStart})
	if err != nil {
		return t.Control.Node.Wrap(fmt.Errorf("lock the job's row: %w", err))
	}
	if held == 0 {
		return jobs.ErrDisowned
	}
	return t.Control.Node.Wrap(t.Control.Q.InsertCommitRecord(ctx, record))
}

func (t Transaction) decide(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, decideTimeout)
	defer cancel()
	return CommitAlone(ctx, t.Control)
}

// CommitAlone commits a transaction that involves no other node.
func CommitAlone(ctx context.Context, conn *cluster.Conn) error {
	tag, err := conn.Exec(ctx, "COMMIT")
	if err == nil && tag.String() != "COMMIT" {
		err = fmt.Errorf("COMMIT answered %s", tag)
	}
	return conn.Node.Wrap(err)
}

func endAllPrepared(ctx context.Context, verb string, lanes []lane) error {
	ctx, cancel := context.WithTimeout(ctx, finishTimeout)
	defer cancel()
	var group errgroup.Group
	for _, l := range lanes {
		group.Go(func() error { return endPrepared(ctx, l.conn, verb, l.gid) })
	}
	return group.Wait()
}

// endPrepared commits or rolls back a prepared transaction. It is not an error if another session has just done so.
func endPrepared(ctx context.Context, db queries.DBTX, verb, gid string) error {
	_, err := db.Exec(ctx, verb+" PREPARED "+sqltext.Literal(gid))
	if pgerr.HasCode(err, pgerrcode.UndefinedObject) {
		return nil
	}
	return err
}
