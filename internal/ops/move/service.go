// Package move takes shards to other workers while they are in use: one shard with those of its group, or as many as a rebalance needs.
package move

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/transfer"
)

// The kinds of job that move shards.
const (
	Kind          = "move"
	RebalanceKind = "rebalance"
)

// Service plans and starts moves.
type Service struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner
}

// New registers the kinds of job.
func New(c *cluster.Cluster, runner *jobs.Runner) *Service {
	runner.Register(jobs.Kind{Name: Kind, Open: openMove, Pausable: true})
	runner.Register(jobs.Kind{Name: RebalanceKind, Open: openRebalance, Pausable: true})
	return &Service{cluster: c, runner: runner}
}

// Start queues the job of a plan, as the given kind.
func (s *Service) Start(ctx context.Context, kind string, plan Plan, by transfer.Requester) (int64, error) {
	if err := plan.Permit(by.Accept); err != nil {
		return 0, err
	}
	submission := jobs.Submission[movesSpec]{
		Kind: kind, Title: fmt.Sprintf("Rebalance with %d moves", len(plan.Moves)), By: by.By, Spec: plan.spec, Sole: kind == RebalanceKind,
		Shared: []string{jobs.RoutingClaim, jobs.CopiesClaim},
	}
	if kind == Kind {
		submission.Title = fmt.Sprintf("Move shard %d of %s to %s", plan.Moves[0].Shard, transfer.ListNames(plan.spec.Tables), plan.Moves[0].ToName)
	}
	for _, name := range plan.spec.Tables {
		submission.Exclusive = append(submission.Exclusive, jobs.TableClaim(name))
	}
	for _, group := range plan.groups {
		submission.Exclusive = append(submission.Exclusive, transfer.PlacementsClaim(group))
	}
	return jobs.Submit(ctx, s.runner, submission)
}
