package plans

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// ErrOwnPlan refuses an approval by the plan's author.
var ErrOwnPlan = errors.New("you made this plan, so another operator must approve it")

// Run queues a plan's job and returns its number, which is the same however often it is called. It returns a
// *verdict.StaleError if the job would now do something that the plan did not show.
func (s *Service) Run(ctx context.Context, plan Plan, user string, accept []string) (int64, error) {
	if plan.Job != 0 {
		return plan.Job, nil
	}
	if err := verdict.Refuse(plan.Report.Verdict().Problems...); err != nil {
		return 0, err
	}
	request, shown, err := s.request(ctx, plan.ID)
	if err != nil {
		return 0, err
	}
	by := jobs.Requester{Name: user, Accept: accept, Plan: plan.ID, Shown: shown, Unapproved: s.RequiresApproval && plan.ApprovedAt == nil}
	job, refusal := s.start(ctx, request, plan.Report, by)
	if refusal == nil {
		return job, nil
	}
	// What stood in the way may be the job of a request that came just before this one.
	if plan, err = s.Get(ctx, plan.ID); err != nil || plan.Job != 0 {
		return plan.Job, err
	}
	if refused, ok := errors.AsType[*verdict.RefusedError](refusal); ok {
		return 0, &verdict.StaleError{Problems: refused.Problems}
	}
	if errors.Is(refusal, verdict.ErrNotFound) {
		return 0, &verdict.StaleError{Problems: []verdict.Problem{verdict.Problemf("gone", "Its subject is gone: %s.", refusal)}}
	}
	return 0, refusal
}

// Approve records that a second operator agrees to a plan. The first approval is the one that counts.
func (s *Service) Approve(ctx context.Context, plan Plan, user string) error {
	switch {
	case user == plan.CreatedBy:
		return ErrOwnPlan
	case plan.State == Blocked:
		return verdict.Problemf("blocked", "Plan %d has problems, so it cannot be approved.", plan.ID).Err()
	case plan.State == Started && plan.ApprovedAt == nil:
		return verdict.Problemf("started", "Plan %d has started already, as job %d.", plan.ID, plan.Job).Err()
	}
	return s.cluster.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		approved, err := q.ApprovePlan(ctx, queries.ApprovePlanParams{ID: plan.ID, ApprovedBy: user})
		if err != nil || approved == 0 {
			return err
		}
		message := fmt.Sprintf("Approved plan %d by %s: %s", plan.ID, plan.CreatedBy, plan.Title)
		return audit.Record(ctx, q, audit.Event{Kind: audit.Approval, By: user, Message: message, Plan: plan.ID})
	})
}
