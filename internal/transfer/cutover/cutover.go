// Package cutover switches an application from a mover's sources to its
// targets: lock, drain, switch, all in one atomic commit.
package cutover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
)

// leastDrainTime is how long a drain may take, unless the lock timeout is longer.
const leastDrainTime = time.Second

// DefaultLocks says how long a cutover tries for its locks before it asks the operator.
var DefaultLocks = lockwait.Policy{Timeout: lockwait.Default.Timeout, RetryFor: time.Minute}

// Plan is one cutover.
type Plan struct {
	// Step is the name under which the cutover commits, and Marker what the targets' guards wait for.
	Step, Marker string
	// Manual waits for the operator before the first attempt.
	Manual bool
	Locks  lockwait.Policy
	// Mover is nil if there is nothing to drain.
	Mover *mover.Mover
	// Publication is the version that the mover's publications must still have under the lock.
	Publication string
	// Targets are the nodes with guarded tables; Others are the other nodes that take part.
	Targets, Others []topology.NodeID
	// Routers are the routing workers whose routers it switches.
	Routers []topology.NodeID
	// Built is the work that has prepared the targets. They must still have it under the lock.
	Built []fanout.Piece
	// Ready, if set, runs before each attempt, while no lock is held.
	Ready func(context.Context) error
	// Waiting, if set, runs for as long as the job waits for the operator after it has given up.
	Waiting func(context.Context)
	// Lock stops all writes to the sources. It calls holding before it asks for the first lock.
	Lock func(ctx context.Context, txn *fanout.Txn, holding func()) error
	// Switch sends the application to the targets, which by then have every row.
	Switch func(context.Context, *fanout.Txn) error
}

// Run returns once the cutover has committed. An attempt that does not get its
// locks or drain in time lets go; if that keeps happening, the operator is asked.
func (p Plan) Run(ctx context.Context, run *jobs.Run) error {
	p.follow()
	if p.Manual {
		run.SetActivity("Streaming changes until the operator asks for the cutover.")
		if err := run.AwaitCutover(ctx); err != nil {
			return err
		}
	}
	for {
		err := p.attempt(ctx, run)
		gaveUp, stuck := errors.AsType[*lockwait.GaveUpError](err)
		if !stuck {
			return err
		}
		if pgerr.IsUnreachable(gaveUp.Last) {
			continue // a node is waited for, however long it takes
		}
		p.follow()
		if err := run.WithdrawCutover(ctx); err != nil {
			return err
		}
		run.Note("The cutover %s", gaveUp)
		run.SetActivity("Streaming goes on, but the cutover %s. Ask for it again when that has passed.", gaveUp)
		if err := p.awaitOperator(ctx, run); err != nil {
			return err
		}
	}
}

func (p Plan) awaitOperator(ctx context.Context, run *jobs.Run) error {
	var waitingWork sync.WaitGroup
	defer waitingWork.Wait()
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	if p.Waiting != nil {
		waitingWork.Go(func() { p.Waiting(waiting) })
	}
	return run.AwaitCutover(ctx)
}

func (p Plan) attempt(ctx context.Context, run *jobs.Run) error {
	step := fanout.Step{Name: p.Step, Locks: p.Locks, Lanes: topology.Counts{}, Before: func(ctx context.Context) error { return p.ready(ctx, run) }}
	for _, id := range slices.Concat(p.Others, p.Targets) {
		if id != topology.CoordinatorID {
			step.Lanes[id] = 1
		}
	}
	var began time.Time
	var last *fanout.Txn
	err := fanout.Atomically(ctx, run, step, func(ctx context.Context, txn *fanout.Txn) error {
		run.SetActivity("Cutting over.")
		err := p.lockAndSwitch(ctx, run, txn, func() { began, last = time.Now(), txn })
		if err != nil && last == txn {
			// Writers also queue behind a lock that is asked for in vain.
			recordHeld(run, time.Since(began))
		}
		return err
	})
	if err == nil && last != nil {
		held := cmp.Or(last.Unlocked, time.Now()).Sub(began)
		recordHeld(run, held)
		run.Note("Cut over; writes were held for %s", held.Round(100*time.Microsecond))
	}
	return err
}

func recordHeld(run *jobs.Run, held time.Duration) {
	run.Update(func(p *jobs.Progress) { p.HeldMillis = max(p.HeldMillis, held.Seconds()*1000) })
}

func (p Plan) lockAndSwitch(ctx context.Context, run *jobs.Run, txn *fanout.Txn, holding func()) error {
	if err := p.Lock(ctx, txn, holding); err != nil {
		return err
	}
	fault.At(ctx, fault.AfterCutoverLock)
	if err := p.drain(ctx); err != nil {
		return err
	}
	fault.At(ctx, fault.AfterDrain)
	if err := p.record(ctx, run, txn); err != nil {
		return err
	}
	err := p.Switch(ctx, txn)
	if pgerr.HasCode(err, pgerrcode.DependentObjectsStillExist) {
		// Someone has created an object that depends on one which must be dropped. They can remove it, so the copy is not given up.
		return &lockwait.RetryError{Reason: pgerr.Describe(err)}
	}
	return err
}

func (p Plan) ready(ctx context.Context, run *jobs.Run) error {
	p.follow()
	if err := run.WaitWhilePaused(ctx); err != nil {
		return err
	}
	if p.Ready != nil {
		if err := p.Ready(ctx); err != nil {
			return err
		}
	}
	if p.Mover == nil {
		return nil
	}
	return p.Mover.CatchUp(ctx)
}

func (p Plan) drain(ctx context.Context) error {
	if p.Mover == nil {
		return nil
	}
	if err := p.Mover.CheckVersion(ctx, p.Publication); err != nil {
		return err
	}
	limit := max(leastDrainTime, p.Locks.Timeout)
	draining, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := p.Mover.Drain(draining)
	if err != nil && ctx.Err() == nil && draining.Err() != nil {
		return &lockwait.RetryError{Reason: fmt.Sprintf("the last changes were not replayed within %s", limit)}
	}
	return err
}

// record checks that the targets have lost nothing, records the cutover on every
// node, and makes the guards admit every snapshot that sees this commit.
func (p Plan) record(ctx context.Context, run *jobs.Run, txn *fanout.Txn) error {
	units := fanout.RequirePieces(run, p.Built)
	if p.Mover != nil {
		units = append(units, p.Mover.Handover()...)
	}
	nodes := slices.Concat(p.Targets, p.Others, []topology.NodeID{topology.CoordinatorID})
	for _, id := range slices.Compact(slices.Sorted(slices.Values(nodes))) {
		if slices.Contains(p.Targets, id) {
			units = append(units, fanout.UnitOn(id, ActivateTarget(run, p.Marker)...))
		} else {
			units = append(units, fanout.UnitOn(id, fanout.RecordPiece(run, recordName(p.Marker))))
		}
	}
	if len(p.Routers) > 0 {
		// Routers commit in a transaction of their own, which a failover can lose by itself.
		insert := RecordOnRouters(run, p.Marker)
		units = append(units, fanout.UnitOn(topology.CoordinatorID, insert))
		if err := txn.OnRouters(ctx, p.Routers, false, lockwait.Statements(insert)); err != nil {
			return err
		}
	}
	var remote []fanout.Unit
	for _, unit := range units {
		if unit.Node != topology.CoordinatorID {
			remote = append(remote, unit)
			continue
		}
		for _, statement := range unit.Statements {
			if err := txn.Coordinator.Run(ctx, statement.SQL); err != nil {
				return err
			}
		}
	}
	return txn.Run(ctx, remote, true)
}

func (p Plan) follow() {
	if p.Mover != nil {
		p.Mover.StartReplay()
	}
}
