// Package jobs runs durable jobs: it queues them by their claims, gives each job one owner among the consoles, and records
// their progress. Code belongs in this folder if any kind of job can use it, as with atomic commits, bounded lock waits and
// capacity checks. The kinds themselves are in ops, and register with the Runner. Of the layers, it imports schema, cluster and
// sql.
package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/shardhelm/shardhelm/queries"
)

// State is where a job stands.
type State string

// A job's states. A job that has failed or was canceled gets that state only after its clean-up is done.
const (
	Queued    State = "queued"
	Running   State = "running"
	Paused    State = "paused"
	Waiting   State = "waiting"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Canceled  State = "canceled"
)

// Ended reports whether the state is final.
func (s State) Ended() bool { return s == Succeeded || s == Failed || s == Canceled }

// Job is a job as last seen.
type Job struct {
	ID         int64      `json:"id"`
	Kind       string     `json:"kind"`
	Title      string     `json:"title"`
	State      State      `json:"state"`
	Phase      string     `json:"phase"`
	Error      string     `json:"error"`
	Placements Tally      `json:"placements"`
	CreatedBy  string     `json:"created_by"`
	CreatedAt  time.Time  `json:"created_at"`
	StartedAt  *time.Time `json:"started_at"`
	EndedAt    *time.Time `json:"ended_at"`
	Progress   Progress   `json:"progress"`
	Requests   []Request  `json:"requests"`
	// Stopping says that the job was canceled or has failed, and is cleaning up.
	Stopping bool `json:"stopping"`
	// Remark explains a state that may surprise.
	Remark string `json:"remark,omitempty"`
}

func jobFromRow(row queries.GetJobRow) (Job, error) {
	job := Job{
		ID: row.ID, Kind: row.Kind, Title: row.Title, State: State(row.State), Phase: row.Phase, Error: row.Error,
		CreatedBy: row.CreatedBy, CreatedAt: row.CreatedAt, StartedAt: row.StartedAt, EndedAt: row.EndedAt,
		Stopping: row.EndedAt == nil && (row.CancelRequested || row.Ending != ""),
	}
	// A request to resume or cut over shows at once, even before the job's owner has read it.
	if job.State == Waiting && (row.CutoverRequested || job.Stopping) || job.State == Paused && !row.PauseRequested {
		job.State = Running
	}
	if err := errors.Join(json.Unmarshal(row.Progress, &job.Progress), json.Unmarshal(row.Requests, &job.Requests)); err != nil {
		return Job{}, fmt.Errorf("read job %d: %w", row.ID, err)
	}
	job.Placements, job.Remark = job.Progress.Tally, Remark(job.State, job.Requests)
	return job, nil
}

// Kind is a kind of job.
type Kind struct {
	Name string
	// Open prepares to run a job. It is called again whenever a phase starts over.
	Open func(context.Context, *Run) (Work, error)
	// Pausable jobs can be paused; Resumable ones can be started again after they failed or were canceled.
	Pausable, Resumable bool
}

// Work is the protocol of one job.
type Work struct {
	Phases []Phase
	// Committed reports whether the job has passed its point of no return. It may be nil.
	Committed func(context.Context) (bool, error)
	// Undo removes what the job created. It may be nil, and must be safe to repeat.
	Undo func(context.Context) error
	// Close frees what Open and the phases hold. It may be nil.
	Close func()
}

// Phase is one part of a job. After a crash, or after a node was unreachable, it is run again from its start.
type Phase struct {
	Name string
	Run  func(context.Context) error
	// Final phases lie after the point of no return: they cannot be canceled, and are tried again after any error but a PermanentError.
	Final bool
}

// PermanentError fails a job even if its cause is one that the job would otherwise retry, such as an unreachable node.
type PermanentError struct{ Err error }

func (e *PermanentError) Error() string { return e.Err.Error() }
func (e *PermanentError) Unwrap() error { return e.Err }

// Claims that several kinds of job take.
const (
	// SharedObjectsClaim is exclusive for a job that changes shared objects or
	// the set of workers, and shared for one that may bring objects to workers.
	SharedObjectsClaim = "shared objects"
	// CopiesClaim is exclusive for a job that changes the set of workers, and
	// shared for one that is making copies of a reference table on them.
	CopiesClaim = "reference copies"
	// RoutingClaim is exclusive for a job that changes the set of routing
	// workers, and shared for one that ends in a cutover.
	RoutingClaim = "routing workers"
)

const tableClaimPrefix = "table "

// TableClaim is the claim on a table, by its name as SQL.
func TableClaim(name fmt.Stringer) string { return tableClaimPrefix + name.String() }
