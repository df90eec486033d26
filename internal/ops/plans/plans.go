// Package plans saves plans, so that the job which runs is the one that was shown. A saved plan holds a request of any kind, the
// report on it, and a digest of each effect that the report showed. It starts at most one job.
package plans

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// shownSQL is how many characters of its SQL a plan comes with.
const shownSQL = 64 << 10

// Service saves, approves and runs plans.
type Service struct {
	// RequiresApproval lets a job that has hazards start only from a plan that another operator has approved.
	RequiresApproval bool

	cluster  *cluster.Cluster
	planners Planners
}

// New returns a service for all kinds of job.
func New(c *cluster.Cluster, planners Planners, requireApproval bool) *Service {
	return &Service{RequiresApproval: requireApproval, cluster: c, planners: planners}
}

// State says whether a plan can run.
type State string

// A plan's states.
const (
	Blocked       State = "blocked"
	NeedsApproval State = "needs_approval"
	Ready         State = "ready"
	Started       State = "started"
)

// Entry is what a list shows of a plan.
type Entry struct {
	ID int64 `json:"plan_id"`
	// Kind and Title are those of its job.
	Kind       string     `json:"kind"`
	Title      string     `json:"title"`
	State      State      `json:"state"`
	CreatedBy  string     `json:"created_by"`
	PlannedAt  time.Time  `json:"planned_at"`
	ApprovedBy string     `json:"approved_by,omitempty"`
	ApprovedAt *time.Time `json:"approved_at,omitempty"`
	// Job is the job that it has started, or 0.
	Job int64 `json:"job_id,omitempty"`
	// Fixes is the plan whose problem this one removes, or 0.
	Fixes int64 `json:"fixes_plan,omitempty"`
}

func (s *Service) entry(row queries.ListPlansRow) Entry {
	e := Entry{
		ID: row.ID, Kind: row.Kind, Title: row.Title, State: Ready, CreatedBy: row.CreatedBy, PlannedAt: row.PlannedAt,
		ApprovedBy: row.ApprovedBy, ApprovedAt: row.ApprovedAt, Job: row.JobID, Fixes: row.FixesPlan,
	}
	switch {
	case e.Job != 0:
		e.State = Started
	case row.Problems > 0:
		e.State = Blocked
	case row.Hazards > 0 && s.RequiresApproval && e.ApprovedAt == nil:
		e.State = NeedsApproval
	}
	return e
}

// Plan is a saved plan, without the passwords that its request may hold.
type Plan struct {
	Entry
	// Fields holds the form that it was made from, without SQL and files.
	Fields url.Values `json:"fields"`
	jobs.Excerpt
	Report Report `json:"-"`
	// FixJobs holds the latest jobs that were started from its problems' fixes, newest first.
	FixJobs []FixJob `json:"fix_jobs,omitempty"`
}

// FixJob is a job that fixes problems of a plan.
type FixJob struct {
	ID    int64      `json:"id"`
	State jobs.State `json:"state"`
}

// MarshalJSON writes one object with the plan's own fields and its report's, so that saving a plan only adds to the answer.
func (p Plan) MarshalJSON() ([]byte, error) {
	type withoutMethods Plan
	own, ownErr := json.Marshal(withoutMethods(p))
	report, reportErr := json.Marshal(p.Report.body())
	if err := errors.Join(ownErr, reportErr); err != nil {
		return nil, err
	}
	return slices.Concat(own[:len(own)-1], []byte{','}, report[1:]), nil
}

// Get returns a saved plan.
func (s *Service) Get(ctx context.Context, id int64) (Plan, error) {
	row, err := s.cluster.Queries.GetPlan(ctx, queries.GetPlanParams{ID: id, MaxSQL: shownSQL + 1})
	if err != nil {
		return Plan{}, readError(id, err)
	}
	p := Plan{Excerpt: jobs.NewExcerpt(row.SQL, shownSQL), Entry: s.entry(queries.ListPlansRow{
		ID: row.ID, Kind: row.Kind, Title: row.Title, CreatedBy: row.CreatedBy, PlannedAt: row.PlannedAt, Problems: row.Problems,
		Hazards: row.Hazards, FixesPlan: row.FixesPlan, ApprovedBy: row.ApprovedBy, ApprovedAt: row.ApprovedAt, JobID: row.JobID,
	})}
	fixes, err := s.cluster.Queries.ListFixJobs(ctx, id)
	for _, fix := range fixes {
		p.FixJobs = append(p.FixJobs, FixJob{ID: fix.ID, State: jobs.State(fix.State)})
	}
	return p, readError(id, errors.Join(err, json.Unmarshal(row.Fields, &p.Fields), json.Unmarshal(row.Report, &p.Report)))
}

// SQL returns a plan's whole SQL, with passwords masked.
func (s *Service) SQL(ctx context.Context, id int64) (string, error) {
	sql, err := s.cluster.Queries.GetPlanSQL(ctx, id)
	return sql, readError(id, err)
}

// ScriptBytes returns the size of a plan's scripts without reading them.
func (s *Service) ScriptBytes(ctx context.Context, id int64) (int64, error) {
	size, err := s.cluster.Queries.GetPlanScriptSize(ctx, id)
	return size, readError(id, err)
}

func readError(id int64, err error) error {
	switch {
	case pgerr.IsNoRows(err):
		return fmt.Errorf("plan %d: %w; one that never ran is cleared away after %d days", id, verdict.ErrNotFound, KeptDays)
	case err != nil:
		return fmt.Errorf("read plan %d: %w", id, err)
	}
	return nil
}

// Filter chooses plans.
type Filter struct {
	// Before, if not 0, keeps only plans with lower numbers.
	Before int64
	// Job, if not 0, keeps only the plan that started it.
	Job int64
	// Waiting keeps only the plans that need an approval or have one, and have neither run nor been edited by their author.
	Waiting bool
	Limit   int32
}

// List returns plans, newest first.
func (s *Service) List(ctx context.Context, filter Filter) ([]Entry, error) {
	if filter.Waiting && !s.RequiresApproval {
		return []Entry{}, nil
	}
	rows, err := s.cluster.Queries.ListPlans(ctx, queries.ListPlansParams{Before: filter.Before, OfJob: filter.Job, Waiting: filter.Waiting, MaxRows: filter.Limit})
	if err != nil {
		return nil, fmt.Errorf("list the plans: %w", err)
	}
	entries := make([]Entry, len(rows))
	for i, row := range rows {
		entries[i] = s.entry(row)
	}
	return entries, nil
}
