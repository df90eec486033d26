package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/queries"
)

// RecordSQL adds to the SQL that the job keeps, for a job that learns its SQL as it runs.
func (r *Run) RecordSQL(ctx context.Context, sql string) error {
	if err := r.Cluster.Queries.InsertJobSQL(ctx, queries.InsertJobSQLParams{JobID: r.ID, SQL: script.MaskPasswords(sql)}); err != nil {
		return r.Cluster.Coordinator().Wrap(fmt.Errorf("record the job's SQL: %w", err))
	}
	return nil
}

// SQL returns a job's whole SQL, with passwords masked.
func (r *Runner) SQL(ctx context.Context, id int64) (string, error) {
	parts, err := r.cluster.Queries.ListJobSQL(ctx, id)
	if err != nil {
		return "", fmt.Errorf("read the SQL of job %d: %w", id, err)
	}
	return strings.Join(parts, "\n"), nil
}

// Excerpt is the beginning of some SQL, with passwords masked.
type Excerpt struct {
	SQL string `json:"sql,omitempty"`
	// Cut says that there is more.
	Cut bool `json:"cut,omitempty"`
}

// NewExcerpt cuts SQL to at most a number of characters.
func NewExcerpt(sql string, most int) Excerpt {
	for offset := range sql {
		if most--; most < 0 {
			return Excerpt{SQL: sql[:offset], Cut: true}
		}
	}
	return Excerpt{SQL: sql}
}

// SQLExcerpt returns at most a number of characters of a job's SQL.
func (r *Runner) SQLExcerpt(ctx context.Context, id int64, most int) (Excerpt, error) {
	sql, err := r.cluster.Queries.GetJobSQLStart(ctx, queries.GetJobSQLStartParams{JobID: id, MaxSQL: int32(most) + 1})
	if err != nil {
		return Excerpt{}, fmt.Errorf("read the SQL of job %d: %w", id, err)
	}
	return NewExcerpt(sql, most), nil
}

// TimeTaken returns for how long a job that has started has worked. That leaves out its pauses, and the time before each Resume.
func (j Job) TimeTaken(now time.Time) time.Duration {
	if j.EndedAt != nil {
		now = *j.EndedAt
	}
	var idle time.Duration
	var idleSince *time.Time
	stopIdling := func(at time.Time) {
		if idleSince != nil {
			idle += max(0, at.Sub(*j.StartedAt)) - max(0, idleSince.Sub(*j.StartedAt))
		}
		idleSince = nil
	}
	for _, request := range j.Requests {
		switch {
		case request.Action == Pause && idleSince == nil:
			idleSince = &request.At
		case request.Action == Resume && request.EndedAt != nil:
			idleSince = request.EndedAt
			stopIdling(request.At)
		case request.Action == Resume, request.Action == Cancel:
			stopIdling(request.At)
		}
	}
	// A request to pause that came too late has no effect.
	if j.State == Paused {
		stopIdling(now)
	}
	return now.Sub(*j.StartedAt) - idle
}

// CancelCameTooLate says why a job that was asked to cancel has succeeded.
const CancelCameTooLate = "The request to cancel came after the point of no return, so the job went on to its end."

// Remark returns CancelCameTooLate if that is so of a job with the state and the requests, and otherwise "".
func Remark(state State, requests []Request) string {
	for _, request := range slices.Backward(requests) {
		if request.Action == Resume {
			break
		}
		if request.Action == Cancel && state == Succeeded {
			return CancelCameTooLate
		}
	}
	return ""
}
