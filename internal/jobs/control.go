package jobs

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Action is something that an operator can ask of a job.
type Action string

// The operator's actions.
const (
	Cancel  Action = "cancel"
	Pause   Action = "pause"
	Resume  Action = "resume"
	CutOver Action = "cutover"
	// Abandon lets a clean-up end without the workers that do not answer.
	Abandon Action = "abandon"
)

// Request is who asked something of a job, and when.
type Request struct {
	Action Action    `json:"action"`
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	// EndedAt is when the job had ended, if it had.
	EndedAt *time.Time `json:"ended_at,omitempty"`
}

// Actions returns what can be asked of a job now.
func (r *Runner) Actions(job Job) []Action {
	kind := r.kinds[job.Kind]
	final := slices.Contains(job.Progress.Phases, PhaseProgress{Name: job.Phase, Final: true})
	switch {
	case job.State.Ended() && job.State != Succeeded && kind.Resumable:
		return []Action{Resume}
	case job.Progress.Stuck && !job.State.Ended():
		return []Action{Abandon}
	case job.State.Ended() || job.Stopping || final:
		return nil
	case job.State == Paused:
		return []Action{Resume, Cancel}
	case job.State == Waiting:
		return []Action{CutOver, Pause, Cancel}
	case kind.Pausable:
		return []Action{Pause, Cancel}
	}
	return []Action{Cancel}
}

// Request records an operator's request; the job's owner acts on it.
func (r *Runner) Request(ctx context.Context, id int64, action Action, by string) error {
	job, err := r.Get(ctx, id)
	if err != nil {
		return err
	}
	if !r.allows(job, action) {
		return verdict.Problemf("job_state", "Job %d is %s, in phase %q, and cannot take the request to %s.", id, job.State, job.Phase, action).Err()
	}
	return r.cluster.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if err := q.RecordRequest(ctx, queries.RecordRequestParams{ID: id, Action: string(action), RequestedBy: by}); err != nil {
			return err
		}
		if err := request(ctx, q, job, action); err != nil {
			return err
		}
		return q.AnnounceJobs(ctx)
	})
}

func request(ctx context.Context, q *queries.Queries, job Job, action Action) error {
	switch {
	case action == Cancel:
		return q.RequestCancel(ctx, job.ID)
	case action == Abandon:
		return q.RequestAbandon(ctx, job.ID)
	case action == CutOver:
		return q.RequestCutover(ctx, job.ID)
	case job.State.Ended():
		return q.RequeueJob(ctx, job.ID)
	default:
		return q.RequestPause(ctx, queries.RequestPauseParams{ID: job.ID, PauseRequested: action == Pause})
	}
}

// allows reports whether a request is accepted. It accepts more than Actions offers, because a request may be repeated, or may
// arrive before the effect of the previous one is visible.
func (r *Runner) allows(job Job, action Action) bool {
	actions := r.Actions(job)
	switch {
	case slices.Contains(actions, action):
		return true
	case action == Cancel:
		return job.Stopping
	case action == Abandon:
		return false
	}
	return r.kinds[job.Kind].Pausable && slices.Contains(actions, Cancel)
}

// IsTransfer reports whether a job is of a kind that copies rows for as long as an operator lets it.
func (r *Runner) IsTransfer(job Job) bool { return r.kinds[job.Kind].Pausable }
