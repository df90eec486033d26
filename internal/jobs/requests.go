package jobs

import (
	"context"

	"github.com/shardhelm/shardhelm/queries"
)

// applyRequests passes the operator's requests, as read from the job's row, to the running job.
func (r *Run) applyRequests(cancel, pause, cutover bool) {
	if cancel {
		r.cancel(ErrCanceled)
	}
	r.mu.Lock()
	changed := r.pause != pause || r.cutover != cutover
	r.pause, r.cutover = pause, cutover
	r.dirty = r.dirty || changed
	r.mu.Unlock()
	if changed {
		r.requested.Raise()
	}
}

// Paused reports whether the operator has paused the job, and returns a channel
// that is closed when that may have changed.
func (r *Run) Paused() (bool, <-chan struct{}) {
	next := r.requested.Next()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pause && !r.final, next
}

// WaitWhilePaused returns once the job is not paused. The caller must not hold a lock that could block the application.
func (r *Run) WaitWhilePaused(ctx context.Context) error {
	for {
		paused, next := r.Paused()
		if !paused {
			return context.Cause(ctx)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-next:
		}
	}
}

// AwaitCutover shows the job as waiting until the operator asks for the cutover.
func (r *Run) AwaitCutover(ctx context.Context) error {
	setWaiting := func(waiting bool) error {
		r.mu.Lock()
		r.waiting, r.dirty = waiting, true
		r.mu.Unlock()
		return r.saveStatus(r.owned)
	}
	if err := setWaiting(true); err != nil {
		return err
	}
	defer func() { _ = setWaiting(false) }() // keepSaving repeats a save that failed
	for {
		// The request in memory may be from before WithdrawCutover, so the job's row is read instead.
		next := r.requested.Next()
		job, err := r.Cluster.Queries.GetJob(ctx, r.ID)
		if err != nil || job.CutoverRequested {
			return r.Cluster.Coordinator().Wrap(err)
		}
		r.mu.Lock()
		r.cutover = false
		r.mu.Unlock()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-next:
		}
	}
}

// WithdrawCutover makes AwaitCutover wait for a new request.
func (r *Run) WithdrawCutover(ctx context.Context) error {
	return r.checkOwnedWrite(r.Cluster.Queries.WithdrawCutoverRequest(ctx, queries.WithdrawCutoverRequestParams{ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart}))
}
