package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/queries"
)

const retryPause = time.Second

// ending is how a job that stopped going forward will end.
type ending struct {
	state   State
	message string
}

// execute takes the job to its end, unless this console stops or loses it first.
func (r *Run) execute(kind Kind, stopped ending) {
	var saving sync.WaitGroup
	stopSaving := make(chan struct{})
	saving.Go(func() { r.keepSaving(stopSaving) })

	var end State
	r.persist(func(ctx context.Context) (err error) {
		end, err = r.advance(ctx, kind, &stopped)
		if _, permanent := errors.AsType[*PermanentError](err); permanent {
			end, stopped.message = Failed, pgerr.Describe(err)
			return nil
		}
		if err != nil && r.CleaningUp() {
			r.giveUpOnAbsent(ctx)
		}
		return err
	})
	close(stopSaving)
	saving.Wait()
	if r.owned.Err() == nil {
		r.end(end, stopped.message)
	}
}

// persist repeats work until it succeeds, and shows why it has to.
func (r *Run) persist(work func(context.Context) error) {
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

// advance opens the job's work and runs it forward, or undoes it. An error means "try again".
func (r *Run) advance(ctx context.Context, kind Kind, stopped *ending) (State, error) {
	r.openings++
	r.formerSessionsEnded.Clear()
	var err error
	if r.Nodes, err = r.Cluster.AllNodes(ctx); err != nil {
		return "", err
	}
	work, err := kind.Open(ctx, r)
	if err != nil {
		return "", err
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
		if *stopped, err = r.forward(work.Phases, firstFinal); err != nil {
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

// forward runs the phases before the point of no return, and says how the job must end if one stops it.
func (r *Run) forward(phases []Phase, firstFinal int) (ending, error) {
	for _, phase := range phases[min(r.phaseIndex(phases), firstFinal):firstFinal] {
		err := r.WaitWhilePaused(r.wanted)
		if err == nil {
			err = r.runPhase(r.wanted, phase)
		}
		_, permanent := errors.AsType[*PermanentError](err)
		switch {
		case err == nil:
		case r.owned.Err() != nil:
			return ending{}, err
		case errors.Is(context.Cause(r.wanted), ErrCanceled):
			return ending{state: Canceled}, nil
		case r.wanted.Err() != nil:
			return ending{state: Failed, message: pgerr.Describe(context.Cause(r.wanted))}, nil //nolint:nilerr // the ending carries the error
		case pgerr.IsUnreachable(err) && !permanent:
			return ending{}, err
		default:
			return ending{state: Failed, message: pgerr.Describe(err)}, nil
		}
	}
	return ending{}, nil
}

// undo cleans up, unless the job turns out to have committed: then it must go on.
func (r *Run) undo(ctx context.Context, work Work, stopped *ending) (undone bool, err error) {
	r.setFinal()
	if work.Committed != nil {
		committed, err := work.Committed(ctx)
		if err != nil {
			return false, err
		}
		if committed {
			*stopped = ending{}
			return false, nil
		}
	}
	err = r.checked(r.Cluster.Queries.SaveJobEnding(ctx, queries.SaveJobEndingParams{
		ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart, Ending: string(stopped.state), Error: strings.ToValidUTF8(stopped.message, "?"),
	}))
	if err != nil || work.Undo == nil {
		return true, err
	}
	r.Update(func(p *Progress) { p.Activity, p.Waits = "Cleaning up.", nil })
	return true, work.Undo(ctx)
}

func (r *Run) runPhase(ctx context.Context, phase Phase) error {
	r.mu.Lock()
	entered := r.phase != phase.Name
	r.phase = phase.Name
	r.mu.Unlock()
	if entered {
		r.Note("Phase: %s", phase.Name)
	}
	if entered && !phase.Brief {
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

// CleaningUp reports whether the job has stopped going forward, or passed its point of no return.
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
	r.Log.Info("job ended", "state", state, "error", message)
	r.Update(func(p *Progress) {
		p.Activity, p.Attempt, p.Stuck = "", 0, false
		if state != Failed {
			p.Waits = nil
		}
		p.Replace(CellQueued, CellRunning, CellBlocked, CellStreaming, CellPrepared)
		p.Timeline = append(p.Timeline, Event{At: time.Now(), Message: "Ended: " + string(state)})
	})
	r.persist(func(ctx context.Context) error {
		_, phase, progress := r.status()
		encoded, err := json.Marshal(progress)
		if err != nil {
			return err
		}
		row, err := r.Cluster.Queries.EndJob(ctx, queries.EndJobParams{ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart, State: string(state), Phase: phase, Progress: encoded})
		switch {
		case pgerr.IsNoRows(err):
			return r.lose()
		case err == nil:
			r.ended.Store((*queries.GetJobRow)(&row))
		}
		return r.Cluster.Coordinator().Wrap(err)
	})
}
