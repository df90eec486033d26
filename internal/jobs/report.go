package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	saveInterval = 500 * time.Millisecond
	maxEvents    = 200
)

// Update changes the job's progress. It is cheap, and never waits for a node or a browser.
func (r *Run) Update(change func(*Progress)) {
	r.mu.Lock()
	change(&r.progress)
	r.dirty = true
	r.mu.Unlock()
	r.runner.Changes.Raise()
}

// SetActivity sets the sentence on what the job is doing.
func (r *Run) SetActivity(format string, args ...any) {
	r.Update(func(p *Progress) { p.Activity = fmt.Sprintf(format, args...) })
}

// Note adds a line to the job's timeline and to the log.
func (r *Run) Note(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	r.Log.Info("job event", "event", message)
	r.Update(func(p *Progress) {
		if len(p.Timeline) == maxEvents {
			// An event from the middle is dropped, since the first and the latest events are the most useful.
			p.Timeline = slices.Delete(p.Timeline, maxEvents/2, maxEvents/2+1)
		}
		p.Timeline = append(p.Timeline, Event{At: time.Now(), Message: message})
	})
}

// Mark sets the state of some placements.
func (r *Run) Mark(state CellState, cells ...Cell) {
	r.Update(func(p *Progress) { p.Set(state, cells...) })
}

// ShowTable shows a table's placements, unless they are shown already, and returns the table's number for a Cell.
func (r *Run) ShowTable(table string, placements []topology.NodeID) (index int) {
	r.Update(func(p *Progress) {
		index = slices.IndexFunc(p.Tables, func(t TableProgress) bool { return t.Name == table })
		if index >= 0 && len(p.Tables[index].States) == len(placements) {
			return
		}
		shown := TableProgress{Name: table, States: slices.Repeat(CellStates{CellQueued}, len(placements))}
		workers := slices.Compact(slices.Sorted(slices.Values(placements)))
		for _, id := range workers {
			shown.Workers = append(shown.Workers, r.Nodes.Get(id).Name)
		}
		for _, id := range placements {
			shown.Placements = append(shown.Placements, slices.Index(workers, id))
		}
		index = len(p.Tables)
		p.Tables = append(p.Tables, shown)
	})
	return index
}

// status returns the job's state, phase and progress as they are in memory.
func (r *Run) status() (State, string, Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := Running
	switch {
	case r.final:
	case r.pause:
		state = Paused
	case r.waiting:
		state = Waiting
	}
	return state, r.phase, r.progress.snapshot()
}

func (r *Run) saveStatus(ctx context.Context) error {
	r.saveMu.Lock()
	defer r.saveMu.Unlock()
	state, phase, progress := r.status()
	encoded, err := json.Marshal(progress)
	if err != nil {
		return err
	}
	defer r.runner.Changes.Raise()
	return r.checkOwnedWrite(r.Cluster.Queries.SaveJobStatus(ctx, queries.SaveJobStatusParams{
		ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart, State: string(state), Phase: phase, Progress: encoded,
	}))
}

// keepSaving saves changed progress at intervals, and at once after a request from the operator.
func (r *Run) keepSaving(stop <-chan struct{}) {
	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
		case <-r.requested.Next():
		}
		r.mu.Lock()
		dirty := r.dirty
		r.dirty = false
		r.mu.Unlock()
		if dirty && r.saveStatus(r.owned) != nil {
			r.Update(func(*Progress) {})
		}
	}
}
