package lockwait

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	firstBackoff = 100 * time.Millisecond
	lastBackoff  = 3 * time.Second
)

// Policy says how long a job waits for locks, and for how long it retries.
type Policy struct {
	// Timeout bounds all the lock waits of one attempt together.
	Timeout time.Duration `json:"timeout"`
	// RetryFor is how long after the first attempt another may still start.
	RetryFor time.Duration `json:"retry_for"`
}

// Default is the policy of a request that names none.
var Default = Policy{Timeout: 500 * time.Millisecond, RetryFor: 5 * time.Minute}

// Attempt is one try at some work, with the watch on its lock waits.
type Attempt struct {
	*Watch
	// First holds the locks that earlier attempts did not get, latest first. Taking them before all others keeps several busy
	// tables from starving the job one after another.
	First []Lock

	deadline *time.Time
}

// RunUntimed runs work that holds no lock, and whose time does not count against the policy's RetryFor.
func (a Attempt) RunUntimed(ctx context.Context, work func(context.Context) error) error {
	began := time.Now()
	err := work(ctx)
	*a.deadline = a.deadline.Add(time.Since(began))
	return err
}

// GaveUpError says that the time for retries is over. Nothing of the work was committed.
type GaveUpError struct {
	Attempts int
	Blockers []jobs.Wait
	Last     error
}

func (e *GaveUpError) Error() string {
	return fmt.Sprintf("gave up after %d attempts: %s", e.Attempts, e.Reason())
}

// Reason says why the last attempt failed.
func (e *GaveUpError) Reason() string { return reason(e.Last, e.Blockers) }

// RetryError asks for another attempt, for a reason other than a lock.
type RetryError struct{ Reason string }

func (e *RetryError) Error() string { return e.Reason }

// Retry calls try until it succeeds, returns an error that is not retryable, or the policy's time is up. When try fails, it
// must have released all its locks.
func Retry(ctx context.Context, run *jobs.Run, policy Policy, try func(context.Context, Attempt) error) error {
	var first []Lock
	var shown []jobs.Wait
	deadline, backoff := time.Now().Add(policy.RetryFor), firstBackoff
	for number := 1; ; number++ {
		watched, watch := Start(ctx, run, policy.Timeout)
		if len(shown) > 0 {
			watch.shownUntil = time.Now().Add(earlierBlockersKeptFor)
		}
		err := try(watched, Attempt{Watch: watch, First: first, deadline: &deadline})
		if err != nil && watched.Err() != nil {
			err = context.Cause(watched)
		}
		watch.Stop()
		if err == nil || ctx.Err() != nil || !IsRetryable(err) || run.CleaningUp() && pgerr.IsUnreachable(err) {
			run.Update(func(p *jobs.Progress) { p.Attempt, p.Waits = 0, nil })
			return err
		}

		blockers := watch.Blockers()
		shown = blockersToShow(err, blockers, shown)
		run.Update(func(p *jobs.Progress) {
			p.Attempt, p.Waits = number+1, shown
			p.ForgetFailures()
		})
		if time.Now().After(deadline) {
			return &GaveUpError{Attempts: number, Blockers: blockers, Last: err}
		}
		run.Note("Attempt %d let go: %s", number, reason(err, blockers))
		run.SetActivity("Attempt %d let go of everything, and another follows: %s.", number, reason(err, blockers))
		if lock := watch.contested; lock.Mode != NoLock {
			first = append([]Lock{lock}, slices.DeleteFunc(first, func(l Lock) bool { return l.Table == lock.Table })...)
		}
		cancelAutovacuums(ctx, run, blockers)
		if err := cluster.Sleep(ctx, min(backoff/2+rand.N(backoff), time.Until(deadline))); err != nil {
			return err
		}
		backoff = min(2*backoff, lastBackoff)
	}
}

// blockersToShow keeps the earlier blockers in view after a lock wait that was too short for any sample to see it.
func blockersToShow(err error, sampled, earlier []jobs.Wait) []jobs.Wait {
	if len(sampled) == 0 && isLockError(err) {
		return earlier
	}
	return sampled
}

// InTransaction runs a transaction on one node under the policy.
func InTransaction(ctx context.Context, run *jobs.Run, node cluster.Node, policy Policy, work func(context.Context, *cluster.Conn) error) error {
	return Retry(ctx, run, policy, func(ctx context.Context, attempt Attempt) error {
		return run.On(ctx, node, func(conn *cluster.Conn) error {
			attempt.Add(conn)
			if err := conn.Run(ctx, "BEGIN", sqltext.SetLockTimeout(policy.Timeout)); err != nil {
				return err
			}
			if err := work(ctx, conn); err != nil {
				return err
			}
			return conn.Run(ctx, "COMMIT")
		})
	})
}

// OneByOne runs each statement in a transaction of its own, so that it never holds one lock while it waits for the next.
func OneByOne(ctx context.Context, run *jobs.Run, node cluster.Node, policy Policy, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	return Retry(ctx, run, policy, func(ctx context.Context, attempt Attempt) error {
		return run.On(ctx, node, func(conn *cluster.Conn) error {
			attempt.Add(conn)
			for ; len(statements) > 0; statements = statements[1:] {
				if err := conn.Run(ctx, sqltext.SetLockTimeout(policy.Timeout), statements[0]); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// Statements returns work for InTransaction that runs fixed statements.
func Statements(statements ...string) func(context.Context, *cluster.Conn) error {
	return func(ctx context.Context, conn *cluster.Conn) error { return conn.Run(ctx, statements...) }
}

// IsRetryable reports whether another attempt could succeed after this error.
func IsRetryable(err error) bool {
	if _, permanent := errors.AsType[*jobs.PermanentError](err); permanent {
		return false
	}
	_, again := errors.AsType[*RetryError](err)
	return again || isLockError(err) || pgerr.IsUnreachable(err) || pgerr.HasCode(err, pgerrcode.SerializationFailure)
}

func isLockError(err error) bool {
	return errors.Is(err, ErrTimeout) || pgerr.HasCode(err, pgerrcode.LockNotAvailable, pgerrcode.DeadlockDetected)
}

func reason(err error, blockers []jobs.Wait) string {
	if !isLockError(err) || len(blockers) == 0 {
		return pgerr.Describe(err)
	}
	return "lock timeout, blocked by " + DescribeBlockers(blockers)
}

// DescribeBlockers names the first few blockers.
func DescribeBlockers(blockers []jobs.Wait) string {
	var names []string
	for _, b := range blockers[:min(len(blockers), 3)] {
		name := fmt.Sprintf("process %d (role %s) on %s", b.PID, b.Role, b.Node)
		if b.PID == 0 {
			name = "a prepared transaction on " + b.Node
		} else if isVacuum(b) {
			name = fmt.Sprintf("process %d (autovacuum) on %s", b.PID, b.Node)
		}
		if node, pid, linked := topology.LinkOrigin(b.Application); linked {
			name += fmt.Sprintf(", for process %d on %s", pid, strings.Replace(node, topology.CoordinatorName, "the coordinator", 1))
		}
		if b.Relation != "" {
			name += ", which holds " + b.Relation
		}
		names = append(names, name)
	}
	return strings.Join(slices.Compact(names), "; ")
}
