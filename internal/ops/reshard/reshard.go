// Package reshard gives distributed tables another number of shards, another key or another colocation group, while they are in use.
// Their rows go from worker to worker.
package reshard

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
)

// Kind is the kind of its jobs.
const Kind = "reshard"

// Request asks for tables to move to new shards, in one cutover.
type Request struct {
	transfer.Options
	// Table stands for its whole group, whose keys stay. Without it, Members names the tables and their new keys.
	Table   sqltext.Name       `json:"table,omitzero"`
	Members []readiness.Member `json:"members,omitempty"`
	// Shards is 0 for as many as the first table has, or the group that they join.
	Shards int `json:"shards"`
	// ColocateWith names a table whose group they join, or is readiness.ColocateDefault. Otherwise they get a new group.
	ColocateWith string `json:"colocate_with"`
}

func (r Request) wholeGroup() bool { return len(r.Members) == 0 }

// Title returns the title of the job that runs a plan of the request.
func (r Request) Title(plan Plan) string {
	names := []sqltext.Name{r.Table}
	if !r.wholeGroup() {
		names = nil
		for _, m := range r.Members {
			names = append(names, m.Name)
		}
	}
	title := "Reshard " + transfer.ListNames(names)
	if plan.rekeys() {
		title += " by " + sqltext.Ident(r.Members[0].Key)
	}
	if plan.Shards > 0 {
		title += fmt.Sprintf(" to %d shards", plan.Shards)
	}
	return title
}

// Service plans and starts reshards.
type Service struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner
}

// New registers the kind of job.
func New(c *cluster.Cluster, runner *jobs.Runner) *Service {
	s := &Service{cluster: c, runner: runner}
	runner.Register(jobs.Kind{Name: Kind, Open: s.open, Pausable: true})
	return s
}

// Start queues the job.
func (s *Service) Start(ctx context.Context, request Request, by jobs.Requester) (int64, error) {
	plan, err := s.check(ctx, request)
	if err == nil {
		err = by.Permit(plan.Verdict)
	}
	if err != nil {
		return 0, err
	}
	submission := jobs.Submission[spec]{
		Kind: Kind, Title: request.Title(plan), By: by, Spec: spec{Request: request, Tables: plan.former.Names()}, Sole: true,
		Shared: []string{jobs.RoutingClaim, jobs.CopiesClaim},
	}
	for _, m := range plan.former {
		submission.Exclusive = append(submission.Exclusive, jobs.TableClaim(m.Name))
	}
	for _, name := range plan.referenced {
		submission.Shared = append(submission.Shared, jobs.TableClaim(name))
	}
	for _, group := range plan.groups {
		submission.Exclusive = append(submission.Exclusive, transfer.PlacementsClaim(group))
	}
	if plan.target.ID != 0 {
		submission.Exclusive = append(submission.Exclusive, transfer.PlacementsClaim(plan.target))
	}
	return jobs.Submit(ctx, s.runner, submission)
}

type spec struct {
	Request
	// Tables holds those that the job has claimed.
	Tables []sqltext.Name `json:"tables"`
}
