package plans

import (
	"context"
	"errors"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/backup"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/ops/distribute"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
	"github.com/shardhelm/shardhelm/internal/ops/drift/repair"
	"github.com/shardhelm/shardhelm/internal/ops/move"
	"github.com/shardhelm/shardhelm/internal/ops/reshard"
	"github.com/shardhelm/shardhelm/internal/ops/undistribute"
	"github.com/shardhelm/shardhelm/internal/ops/workers"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Planners are the services of the kinds of job.
type Planners struct {
	Changes      *change.Service
	Distribute   *distribute.Service
	Move         *move.Service
	Reshard      *reshard.Service
	Undistribute *undistribute.Service
	Drift        *drift.Service
	Workers      *workers.Service
	Backup       *backup.Service
}

// Request asks for a job of any kind. Exactly one field is set. It is stored as JSON, so the names must stay.
type Request struct {
	Change         *change.Request         `json:"change,omitempty"`
	Distribution   *readiness.Request      `json:"distribution,omitempty"`
	Move           *move.Request           `json:"move,omitempty"`
	Reshard        *reshard.Request        `json:"reshard,omitempty"`
	Undistribution *undistribute.Request   `json:"undistribution,omitempty"`
	Repair         *drift.Request          `json:"repair,omitempty"`
	DropOld        *sqltext.Name           `json:"drop_old,omitempty"`
	AddWorker      *workers.Request        `json:"add_worker,omitempty"`
	RemoveWorker   *string                 `json:"remove_worker,omitempty"`
	Routing        *workers.RoutingRequest `json:"routing,omitempty"`
	RestorePoint   *backup.RestorePoint    `json:"restore_point,omitempty"`
}

var errUnknownKind = errors.New("this version of the console does not know the plan's kind of job")

// Check says what a request would do. It changes nothing, and saves nothing.
func (s *Service) Check(ctx context.Context, r Request) (Report, error) {
	switch p := s.planners; {
	case r.Change != nil:
		outline, err := p.Changes.Plan(ctx, s.changeRequest(r))
		return Report{kind: change.Kind, title: outline.Title, Change: new(outline.First(keptStatements)), outline: &outline}, err
	case r.Distribution != nil:
		report, err := p.Distribute.Plan(ctx, *r.Distribution)
		return Report{kind: readiness.Kind, title: distribute.Title(*r.Distribution), Distribution: &report, Members: r.Distribution.Members}, err
	case r.Move != nil:
		plan, err := p.Move.Plan(ctx, *r.Move)
		return Report{kind: r.Move.Kind(), title: r.Move.Title(plan), Move: &plan}, err
	case r.Reshard != nil:
		plan, err := p.Reshard.Plan(ctx, *r.Reshard)
		return Report{kind: reshard.Kind, title: r.Reshard.Title(plan), Reshard: &plan}, err
	case r.Undistribution != nil:
		plan, err := p.Undistribute.Plan(ctx, *r.Undistribution)
		return Report{kind: undistribute.Kind, title: r.Undistribution.Title(), Undistribution: &plan}, err
	case r.Repair != nil:
		plan, err := p.Drift.Plan(ctx, *r.Repair)
		return Report{kind: repair.Kind, title: plan.Title(), Repair: &plan}, err
	case r.DropOld != nil:
		summary, err := p.Distribute.PlanDropOld(ctx, *r.DropOld)
		return summaryReport(distribute.DropOldKind, summary), err
	case r.AddWorker != nil:
		summary, err := p.Workers.Plan(ctx, *r.AddWorker)
		return summaryReport(workers.AddKind, summary), err
	case r.RemoveWorker != nil:
		summary, err := p.Workers.PlanRemoval(ctx, *r.RemoveWorker)
		return summaryReport(workers.RemoveKind, summary), err
	case r.Routing != nil:
		summary, err := p.Workers.PlanRouting(ctx, *r.Routing)
		return summaryReport(workers.RoutingKind, summary), err
	case r.RestorePoint != nil:
		summary, err := p.Backup.Plan(ctx, *r.RestorePoint)
		return summaryReport(backup.RestorePointKind, summary), err
	}
	return Report{}, errUnknownKind
}

// Start plans a request and queues its job, in one call and without saving the plan.
func (s *Service) Start(ctx context.Context, r Request, user string, accept []string) (int64, error) {
	return s.start(ctx, r, Report{}, jobs.Requester{Name: user, Accept: accept, Unapproved: s.RequiresApproval})
}

// start queues a request's job. The report is that of its saved plan, if it has one.
func (s *Service) start(ctx context.Context, r Request, saved Report, by jobs.Requester) (int64, error) {
	switch p := s.planners; {
	case r.Change != nil:
		return p.Changes.Start(ctx, s.changeRequest(r), by)
	case r.Distribution != nil:
		return p.Distribute.Start(ctx, *r.Distribution, by)
	case r.Move != nil && saved.Move != nil:
		return p.Move.StartPlanned(ctx, *r.Move, *saved.Move, by)
	case r.Move != nil:
		return p.Move.Start(ctx, *r.Move, by)
	case r.Reshard != nil:
		return p.Reshard.Start(ctx, *r.Reshard, by)
	case r.Undistribution != nil:
		return p.Undistribute.Start(ctx, *r.Undistribution, by)
	case r.Repair != nil:
		return p.Drift.Repair(ctx, *r.Repair, by)
	case r.DropOld != nil:
		return p.Distribute.DropOld(ctx, *r.DropOld, by)
	case r.AddWorker != nil:
		return p.Workers.Start(ctx, *r.AddWorker, by)
	case r.RemoveWorker != nil:
		return p.Workers.Remove(ctx, *r.RemoveWorker, by)
	case r.Routing != nil:
		return p.Workers.SetRouting(ctx, *r.Routing, by)
	case r.RestorePoint != nil:
		return p.Backup.Start(ctx, *r.RestorePoint, by)
	}
	return 0, errUnknownKind
}

// changeRequest is strict wherever approval is required, so that a request in one call cannot do what a saved plan would need
// approval for.
func (s *Service) changeRequest(r Request) change.Request {
	request := *r.Change
	request.Strict = request.Saved || s.RequiresApproval
	return request
}
