package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/queries"
)

const retryPause = time.Second

// ending is the state and the error with which a failed or canceled job will end, once it has cleaned up.
type ending struct {
	state   State
	message string
}

// execute runs the job until it has ended, unless this console stops or loses the job first.
func (r *Run) execute(kind Kind, stopped ending) {
	var saving sync.WaitGroup
	stopSaving := make(chan struct{})
	saving.Go(func() { r.keepSaving(stopSaving) })

	var end State
	r.retryUntilDone(func(ctx context.Context) (err error) {
		end, err = r.advance(ctx, kind, &stopped)
		if _, permanent := errors.AsType[*PermanentError](err); permanent {
			end, stopped.message = Failed, pgerr.Describe(err)
			return nil
		}
		if err != nil && r.CleaningUp() {
			r.abandonUnreachable(ctx)
		}
		return err
	})
	close(stopSaving)
	saving.Wait()
	if r.owned.Err() == nil {
		r.end(end, stopped.message)
	}
}

// retryUntilDone repeats work until it succeeds or the job is lost, and shows each error in the job's progress.
func (r *Run) retryUntilDone(work func(context.Context) error) {
	for noted := ""; r.owned.Err() == nil; {
		err := work(r.owned)
		if err == nil || r.owned.Err() != nil {
			return
		}
		reason := pgerr.Describe(err)
		if reason != noted {
			r.Note("Waiting to try again: %s", reason)
			noted = reason
		}
		r.SetActivity("Waiting to try again: %s", reason)
		_ = cluster.Sleep(r.owned, retryPause)
	}
}

// advance opens the job's work, and runs its phases or its clean-up. After an error, the caller calls it again. The job's row
// and its page show the current phase, so only errors from outside the phases are given an operation's name.
func (r *Run) advance(ctx context.Context, kind Kind, stopped *ending) (State, error) {
	r.openings++
	r.formerSessionsEnded.Clear()
	var err error
	if r.Nodes, err = r.Cluster.AllNodes(ctx); err != nil {
		return "", err
	}
	if err := r.awaitGateways(ctx); err != nil {
		return "", err
	}
	work, err := kind.Open(ctx, r)
	if err != nil {
		return "", fmt.Errorf("open the job: %w", err)
	}
	if work.Close != nil {
		defer work.Close()
	}
	r.Update(func(p *Progress) {
		p.Phases = nil
		for _, phase := range work.Phases {
			p.Phases = append(p.Phases, PhaseProgress{Name: phase.Name, Final: phase.Final})
		}
	})
	firstFinal := slices.IndexFunc(work.Phases, func(p Phase) bool { return p.Final })
	if firstFinal < 0 {
		firstFinal = len(work.Phases)
	}

	if stopped.state == "" {
		if *stopped, err = r.runCancelablePhases(work.Phases, firstFinal); err != nil {
			return "", err
		}
	}
	if stopped.state != "" {
		if undone, err := r.undo(ctx, work, stopped); err != nil || undone {
			return stopped.state, err
		}
	}
	r.setFinal()
	for _, phase := range work.Phases[max(firstFinal, r.phaseIndex(work.Phases)):] {
		if err := r.runPhase(ctx, phase); err != nil {
			return "", err
		}
	}
	return Succeeded, nil
}

// runCancelablePhases runs the phases before the point of no return. If one of them fails or is canceled, it returns how the
// job must end.
func (r *Run) runCancelablePhases(phases []Phase, firstFinal int) (ending, error) {
	for _, phase := range phases[min(r.phaseIndex(phases), firstFinal):firstFinal] {
		err := r.WaitWhilePaused(r.cancelable)
		if err == nil {
			err = r.runPhase(r.cancelable, phase)
		}
		_, permanent := errors.AsType[*PermanentError](err)
		switch {
		case err == nil:
		case r.owned.Err() != nil:
			return ending{}, err
		case errors.Is(context.Cause(r.cancelable), ErrCanceled):
			return ending{state: Canceled}, nil
		case r.cancelable.Err() != nil:
			return ending{state: Failed, message: pgerr.Describe(context.Cause(r.cancelable))}, nil //nolint:nilerr // the ending carries the error
		case pgerr.IsUnreachable(err) && !permanent:
			return ending{}, err
		default:
			return ending{state: Failed, message: pgerr.Describe(err)}, nil
		}
	}
	return ending{}, nil
}

// undo cleans up after a failure or a cancel, unless the job turns out to have committed and so must finish.
func (r *Run) undo(ctx context.Context, work Work, stopped *ending) (undone bool, err error) {
	r.setFinal()
	if work.Committed != nil {
		committed, err := work.Committed(ctx)
		if err != nil {
			return false, fmt.Errorf("check whether the job has committed: %w", err)
		}
		if committed {
			*stopped = ending{}
			return false, nil
		}
	}
	err = r.checkOwnedWrite(r.Cluster.Queries.SaveJobEnding(ctx, queries.SaveJobEndingParams{
		ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart, Ending: string(stopped.state), Error: strings.ToValidUTF8(stopped.message, "?"),
	}))
	if err != nil || work.Undo == nil {
		return true, err
	}
	r.Update(func(p *Progress) { p.Activity, p.Waits = "Cleaning up.", nil })
	if err := work.Undo(ctx); err != nil {
		return true, fmt.Errorf("clean up: %w", err)
	}
	return true, nil
}

func (r *Run) runPhase(ctx context.Context, phase Phase) error {
	r.mu.Lock()
	entered := r.phase != phase.Name
	r.phase = phase.Name
	r.mu.Unlock()
	if entered {
		r.Note("Phase: %s", phase.Name)
		if err := r.saveStatus(r.owned); err != nil {
			return err
		}
	}
	return phase.Run(ctx)
}

func (r *Run) phaseIndex(phases []Phase) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(0, slices.IndexFunc(phases, func(p Phase) bool { return p.Name == r.phase }))
}

// CleaningUp reports whether the job is undoing its work or has passed its point of no return.
func (r *Run) CleaningUp() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.final
}

func (r *Run) setFinal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.final, r.dirty = true, true
}

func (r *Run) end(state State, message string) {
	_, phase, _ := r.status()
	r.Log.Info("job ended", "state", state, "phase", phase, "error", message)
	r.Update(func(p *Progress) {
		p.Activity, p.Attempt, p.Stuck = "", 0, false
		if state != Failed {
			p.Waits = nil
		}
		p.Replace(CellQueued, CellRunning, CellBlocked, CellStreaming, CellPrepared)
		p.Timeline = append(p.Timeline, Event{At: time.Now(), Message: "Ended: " + string(state)})
	})
	r.retryUntilDone(func(ctx context.Context) error {
		_, _, progress := r.status()
		encoded, err := json.Marshal(progress)
		if err != nil {
			return err
		}
		_, err = r.Cluster.Queries.EndJob(ctx, queries.EndJobParams{ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart, State: string(state), Phase: phase, Progress: encoded})
		if pgerr.IsNoRows(err) {
			return r.markDisowned()
		}
		return r.Cluster.Coordinator().Wrap(err)
	})
}
