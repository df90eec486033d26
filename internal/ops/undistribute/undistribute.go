// Package undistribute makes distributed and reference tables ordinary again while they are in use.
package undistribute

import (
	"context"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
)

// Kind is the kind of its jobs.
const Kind = "undistribution"

// Request asks for tables to become ordinary ones, in one cutover.
type Request struct {
	transfer.Options
	Tables []sqltext.Name `json:"tables"`
}

// Title returns the title of the request's job.
func (r Request) Title() string {
	return strings.TrimSpace("Undistribute " + transfer.ListNames(r.Tables))
}

// Service plans and starts undistributions.
type Service struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner
}

// New registers the kind of job.
func New(c *cluster.Cluster, runner *jobs.Runner) *Service {
	s := &Service{cluster: c, runner: runner}
	runner.Register(jobs.Kind{Name: Kind, Open: s.openUndistribution, Pausable: true})
	return s
}

// Start queues the job.
func (s *Service) Start(ctx context.Context, request Request, by jobs.Requester) (int64, error) {
	plan, err := s.Plan(ctx, request)
	if err != nil {
		return 0, err
	}
	if err := by.Permit(plan.Verdict); err != nil {
		return 0, err
	}
	submission := jobs.Submission[Request]{
		Kind: Kind, Title: request.Title(), By: by, Spec: request, Sole: true,
		Shared: []string{jobs.RoutingClaim, jobs.CopiesClaim},
	}
	for _, m := range plan.members {
		submission.Exclusive = append(submission.Exclusive, jobs.TableClaim(m.Name))
	}
	for _, name := range plan.referenced {
		submission.Shared = append(submission.Shared, jobs.TableClaim(name))
	}
	for _, group := range plan.groups {
		submission.Shared = append(submission.Shared, transfer.PlacementsClaim(group))
	}
	return jobs.Submit(ctx, s.runner, submission)
}
