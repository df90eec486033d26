package remote

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/jobs/twophase"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// busyPause is how long to leave a prepared transaction to the recovery that is ending it.
const busyPause = 5 * time.Millisecond

// Record is the commit record that the client's transaction on the coordinator must write before it commits.
type Record struct {
	Attempt twophase.ClientAttempt
	Workers []topology.NodeID
}

// commitPlan is how the gateway has arranged a commit.
type commitPlan struct {
	writers []topology.NodeID
	// record is nil if the only node that has written can commit alone.
	record *Record
	// committedOn names that node once it has. It is written while all branches are locked.
	committedOn string
}

func filter(branches []*branch, keep func(*branch) bool) []*branch {
	return slices.DeleteFunc(slices.Clone(branches), func(b *branch) bool { return !keep(b) })
}

func hasWritten(b *branch) bool { return b.wrote }

func workersOf(branches []*branch) []topology.NodeID {
	workers := make([]topology.NodeID, len(branches))
	for i, b := range branches {
		workers[i] = b.worker
	}
	return workers
}

// inParallel waits for all the work, and returns the first error.
func inParallel[T any](items []T, work func(T) error) error {
	if len(items) == 1 {
		return work(items[0])
	}
	var group errgroup.Group
	for _, item := range items {
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}

// Writers lists the workers on which the transaction has written or locked a row.
func (t *Transaction) Writers() []topology.NodeID {
	if !t.used.Load() {
		return nil
	}
	branches, unlock := t.lockBranches()
	defer unlock()
	return workersOf(filter(branches, func(b *branch) bool { return b.wrote || b.lost != nil }))
}

// PlanCommit must be called after the coordinator's deferred triggers have fired, and before it gets its COMMIT.
// It returns nil if no commit record is needed. FinishCommit must follow.
func (t *Transaction) PlanCommit(coordinatorWrote bool) *Record {
	branches, unlock := t.lockBranches()
	defer unlock()
	writers := filter(branches, hasWritten)
	plan := &commitPlan{writers: workersOf(writers)}
	// The coordinator checks a serializable transaction after its links have committed, so it may refuse one in which it has only read.
	if len(writers) > 1 || len(writers) == 1 && (coordinatorWrote || writers[0].serializable) {
		plan.record = &Record{Attempt: twophase.NewClientAttempt(t.Cluster), Workers: plan.writers}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.plan = plan
	t.used.Store(true)
	return plan.record
}

// commitLinks answers a link's COMMIT. The first to arrive does the work for all. An error makes the coordinator abort.
func (t *Transaction) commitLinks(ctx context.Context, from *Link) error {
	branches, unlock := t.lockBranches()
	defer unlock()
	if from.branch.link != from {
		return errReplaced
	}
	if from.branch.open {
		return t.commitAll(ctx, branches)
	}
	return from.branch.outcome
}

// Linked reports whether a link is in the transaction. The coordinator's COMMIT then commits or prepares the workers.
func (t *Transaction) Linked() bool {
	branches, unlock := t.lockBranches()
	defer unlock()
	return slices.ContainsFunc(branches, func(b *branch) bool { return b.open })
}

// CommitUnlinked does what the first link's COMMIT would, in a transaction that has no link.
func (t *Transaction) CommitUnlinked() error {
	ctx, done := t.track(nil)
	defer done()
	branches, unlock := t.lockBranches()
	defer unlock()
	return t.underApplicationNames(t.commitAll(ctx, branches))
}

func (t *Transaction) commitAll(ctx context.Context, branches []*branch) error {
	open := filter(branches, func(b *branch) bool { return b.open || b.conn != nil || b.lost != nil })
	err := t.commitBranches(ctx, open)
	for _, b := range open {
		if b.open, b.outcome = false, err; b.gid == "" {
			b.endReading()
			b.abort()
		}
	}
	return err
}

func (t *Transaction) commitBranches(ctx context.Context, open []*branch) error {
	for _, b := range open {
		if b.lost != nil {
			return b.lost
		}
		if b.wrote && b.conn.Status == wire.InFailed {
			return wire.Errorf(pgerrcode.InFailedSQLTransaction, "the transaction has failed on %s", b.conn.Worker())
		}
	}
	t.mu.Lock()
	plan, procedure := t.plan, t.statement.Procedure
	t.mu.Unlock()
	writers := filter(open, hasWritten)
	// Under SERIALIZABLE even a worker that has only read may refuse the commit. Any other is ended afterwards.
	readers := filter(open, func(b *branch) bool { return b.serializable && b.conn != nil && !b.wrote })
	commit := func(b *branch) error { return b.commit(ctx) }
	switch {
	case len(writers) == 0:
		return inParallel(readers, commit)
	case plan == nil && procedure:
		// The coordinator is already committing, so it is too late for a commit record.
		if err := inParallel(writers, func(b *branch) error { return b.run(ctx, checkDeferred) }); err != nil {
			return err
		}
		return inParallel(slices.Concat(writers, readers), commit)
	case plan == nil || !slices.Equal(plan.writers, workersOf(writers)):
		return wire.Errorf(pgerrcode.FeatureNotSupported, "the gateway could not make this commit atomic, so it has rolled the transaction back").
			WithHint("Send BEGIN, each statement and COMMIT by themselves. A cursor WITH HOLD must not write.")
	case plan.record == nil:
		fault.At(ctx, fault.ClientBeforePrepare)
		worker := writers[0].conn.Worker()
		if err := commit(writers[0]); err != nil {
			return err
		}
		plan.committedOn = worker
		t.OneWorkerCommits.Add(1)
		fault.At(ctx, fault.ClientAfterPrepare)
		return nil
	}
	if err := t.prepare(ctx, plan.record.Attempt, writers); err != nil {
		return err
	}
	return inParallel(readers, commit)
}

const checkDeferred = "SET CONSTRAINTS ALL IMMEDIATE"

func (b *branch) commit(ctx context.Context) error {
	err := b.conn.Run(ctx, "COMMIT")
	if b.wrote && b.conn.Broken() {
		return wire.Errorf(pgerrcode.TransactionResolutionUnknown, "the gateway has lost its connection to %s, which may or may not have committed", b.conn.Worker())
	}
	return err
}

func (t *Transaction) prepare(ctx context.Context, attempt twophase.ClientAttempt, writers []*branch) error {
	// Other statements wait for a prepared transaction, so all that can wait for them is done before any worker prepares.
	err := inParallel(writers, func(b *branch) error {
		return b.run(ctx, checkDeferred+"; "+sqltext.AdvisoryLock(attempt.GID(b.worker)))
	})
	if err != nil {
		return err
	}
	for _, b := range writers {
		if b.freePrepared, err = b.conn.ReservePrepared(ctx); err != nil {
			return err
		}
	}
	fault.At(ctx, fault.ClientBeforePrepare)
	err = inParallel(writers, func(b *branch) error {
		b.gid = attempt.GID(b.worker)
		return b.conn.Run(ctx, "PREPARE TRANSACTION "+sqltext.Literal(b.gid))
	})
	if err == nil {
		fault.At(ctx, fault.ClientAfterPrepare)
	}
	return err
}

// FinishCommit does on the workers what the coordinator has done, whose answer to the COMMIT is given. It returns
// what to tell the client, and the names of the workers that have yet to commit. Recovery ends what it cannot.
func (t *Transaction) FinishCommit(answer error) (pending []string, err error) {
	defer t.End()
	t.Interrupt(time.Now(), errCanceled())
	branches, unlock := t.lockBranches()
	defer unlock()
	t.mu.Lock()
	plan := t.plan
	t.plan = nil
	t.mu.Unlock()
	prepared := filter(branches, func(b *branch) bool { return b.gid != "" })
	switch refusal := wire.StatementError(answer); {
	case plan == nil:
	case refusal != nil && plan.committedOn != "":
		// An error would tell the client that nothing was written.
		return nil, wire.Fatalf(pgerrcode.TransactionResolutionUnknown,
			"the transaction has committed on %s, where all its writes are, but has then failed on the coordinator: %s", plan.committedOn, refusal.Message)
	case refusal != nil:
		_ = inParallel(prepared, func(b *branch) error { return b.endPrepared("ROLLBACK") })
	case answer == nil && len(prepared) > 0:
		t.TwoPhaseCommits.Add(1)
		return t.commitPrepared(prepared), nil
	}
	return nil, answer
}

func (t *Transaction) commitPrepared(prepared []*branch) (pending []string) {
	fault.At(t.ctx, fault.ClientAfterDecision)
	_ = inParallel(prepared, func(b *branch) error {
		if b != prepared[0] {
			fault.At(t.ctx, fault.ClientBetweenCommits)
		}
		return b.endPrepared("COMMIT")
	})
	for _, b := range prepared {
		if b.gid != "" {
			pending = append(pending, b.conn.Worker())
		}
	}
	return pending
}

// endPrepared commits or rolls back the branch's prepared transaction, unless recovery has just done so.
func (b *branch) endPrepared(verb string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.t.ctx), endLimit)
	defer cancel()
	for !b.conn.Broken() {
		switch err := wire.StatementError(b.conn.Run(ctx, verb+" PREPARED "+sqltext.Literal(b.gid))); {
		case err == nil || err.Code == pgerrcode.UndefinedObject:
			b.gid = ""
			return nil
		case err.Code != pgerrcode.ObjectNotInPrerequisiteState || cluster.Sleep(ctx, busyPause) != nil:
			return err
		}
	}
	return nil
}
