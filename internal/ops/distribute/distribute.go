// Package distribute turns ordinary tables into distributed or reference tables while they are in use.
package distribute

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
)

// Service plans and starts the jobs.
type Service struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner
}

// New registers the kinds of job.
func New(c *cluster.Cluster, runner *jobs.Runner) *Service {
	s := &Service{cluster: c, runner: runner}
	runner.Register(jobs.Kind{Name: readiness.Kind, Open: openDistribution, Pausable: true})
	runner.Register(jobs.Kind{Name: DropOldKind, Open: openDropOld})
	return s
}

// Plan returns the readiness report. It changes nothing.
func (s *Service) Plan(ctx context.Context, request readiness.Request) (readiness.Report, error) {
	return readiness.Advise(ctx, s.cluster, request)
}

// Start queues a distribution.
func (s *Service) Start(ctx context.Context, request readiness.Request, by jobs.Requester) (int64, error) {
	report, err := readiness.Check(ctx, s.cluster, request)
	if err != nil {
		return 0, err
	}
	if err := by.Permit(report.Verdict); err != nil {
		return 0, err
	}
	submission := jobs.Submission[readiness.Request]{
		Kind: readiness.Kind, Title: Title(request), By: by, Spec: request, Sole: true,
		Shared: []string{jobs.SharedObjectsClaim, jobs.RoutingClaim},
	}
	for _, m := range report.Tables {
		submission.Exclusive = append(submission.Exclusive, jobs.TableClaim(m.Name))
		for _, key := range m.Def.ForeignKeys() {
			submission.Shared = append(submission.Shared, jobs.TableClaim(key.Referenced()))
		}
	}
	if slices.ContainsFunc(request.Members, readiness.Member.Reference) {
		submission.Shared = append(submission.Shared, jobs.CopiesClaim)
	}
	if len(report.Group.Placements) > 0 {
		submission.Shared = append(submission.Shared, transfer.PlacementsClaim(report.Group))
	}
	return jobs.Submit(ctx, s.runner, submission)
}

// Title returns the title of a request's job.
func Title(request readiness.Request) string {
	var names []sqltext.Name
	for _, m := range request.Members {
		names = append(names, m.Name)
	}
	switch {
	case len(names) == 0:
		return "Distribute"
	case len(names) > 1:
		return "Distribute " + transfer.ListNames(names)
	case request.Members[0].Reference():
		return "Make " + names[0].String() + " a reference table"
	default:
		return "Distribute " + names[0].String() + " by " + sqltext.Ident(request.Members[0].Key)
	}
}
