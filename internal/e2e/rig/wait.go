package rig

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/shardhelm/shardhelm/internal/fault"
)

// Patience is how long anything may take before a test gives up on it.
const Patience = 2 * time.Minute

// A wait that lasts polls less often, so that it does not take the processor from what it waits for.
const (
	shortestPoll = 20 * time.Millisecond
	longestPoll  = 100 * time.Millisecond
)

// Eventually waits for a condition that nothing announces.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.After(Patience)
	for interval := shortestPoll; !holds(); interval = min(interval+interval/8, longestPoll) {
		select {
		case <-deadline:
			t.Fatalf("gave up waiting for: %s", what)
		case <-time.After(interval):
		}
	}
}

// Trap holds a job at a fault point.
type Trap struct {
	t                 testing.TB
	point             fault.Point
	reached, released chan struct{}
	// Release lets the job go on. So does canceling it, or stopping its console.
	Release func()
}

// Trap holds the next job of this console that reaches a point, once.
func (c *Console) Trap(point fault.Point) *Trap { return c.traps.set(c.t, point) }

// traps holds a *Trap for each of some fault points.
type traps struct{ sync.Map }

func (all *traps) set(t testing.TB, point fault.Point) *Trap {
	trap := &Trap{t: t, point: point, reached: make(chan struct{}), released: make(chan struct{})}
	trap.Release = sync.OnceFunc(func() { close(trap.released) })
	all.Store(point, trap)
	return trap
}

// Reached reports whether a job has come to the trap.
func (trap *Trap) Reached() bool {
	select {
	case <-trap.reached:
		return true
	default:
		return false
	}
}

// Wait returns once a job is in the trap.
func (trap *Trap) Wait() {
	trap.t.Helper()
	select {
	case <-trap.reached:
	case <-time.After(Patience):
		trap.t.Fatalf("no job reached the point %q", trap.point)
	}
}

// spring is the fault hook of a command that runs until stopped is closed.
func (all *traps) spring(ctx context.Context, point fault.Point, stopped <-chan struct{}) {
	set, _ := all.LoadAndDelete(point)
	if trap, ok := set.(*Trap); ok {
		close(trap.reached)
		select {
		case <-trap.released:
		case <-ctx.Done():
		case <-stopped:
		}
	}
}
