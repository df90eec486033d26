// Package move takes shards to other workers while they are in use: one shard with those of its group, or as many as a rebalance needs.
package move

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/queries"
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

// Request asks for one shard's move or, without a table, for a rebalance.
type Request struct {
	transfer.Options
	Table sqltext.Name `json:"table,omitzero"`
	Shard int          `json:"shard"`
	Node  string       `json:"node"`
	// Drain names the worker that a rebalance empties, if any.
	Drain string `json:"drain"`
}

// Kind returns the kind of the request's job.
func (r Request) Kind() string {
	if r.Table == (sqltext.Name{}) {
		return RebalanceKind
	}
	return Kind
}

// Title returns the title of the job that runs a plan of the request.
func (r Request) Title(plan Plan) string {
	moves := fmt.Sprintf("%d moves", len(plan.Moves))
	if len(plan.Moves) == 1 {
		moves = "1 move"
	}
	switch {
	case r.Kind() == Kind && len(plan.Moves) == 0:
		return fmt.Sprintf("Move shard %d of %s to %s", r.Shard, r.Table, r.Node)
	case r.Kind() == Kind:
		return fmt.Sprintf("Move shard %d of %s to %s", r.Shard, transfer.ListNames(plan.spec.Tables), r.Node)
	case r.Drain != "":
		return fmt.Sprintf("Drain %s with %s", r.Drain, moves)
	}
	return "Rebalance with " + moves
}

// Plan says which shards would move where.
func (s *Service) Plan(ctx context.Context, request Request) (Plan, error) {
	return s.plan(ctx, request, request.choose)
}

// Start plans a request and queues its job.
func (s *Service) Start(ctx context.Context, request Request, by jobs.Requester) (int64, error) {
	return s.start(ctx, request, request.choose, by)
}

// StartPlanned queues the job for the moves of a saved plan. Planning again could choose others, since sizes change all the time.
func (s *Service) StartPlanned(ctx context.Context, request Request, saved Plan, by jobs.Requester) (int64, error) {
	return s.start(ctx, request, saved.checkedMoves, by)
}

func (s *Service) start(ctx context.Context, request Request, choose chooser, by jobs.Requester) (int64, error) {
	plan, err := s.plan(ctx, request, choose)
	if err == nil {
		err = by.Permit(plan.Verdict)
	}
	if err != nil {
		return 0, err
	}
	submission := jobs.Submission[movesSpec]{
		Kind: request.Kind(), Title: request.Title(plan), By: by, Spec: plan.spec, Sole: request.Kind() == RebalanceKind,
		Shared: []string{jobs.RoutingClaim, jobs.CopiesClaim},
	}
	if plan.spec.Drains != 0 {
		submission.Record = func(tx pgx.Tx, spec *movesSpec) error {
			_, err := queries.New(tx).SetWorkerDraining(ctx, queries.SetWorkerDrainingParams{ID: int32(spec.Drains), Draining: true})
			return err
		}
	}
	for _, name := range plan.spec.Tables {
		submission.Exclusive = append(submission.Exclusive, jobs.TableClaim(name))
	}
	for _, group := range plan.groups {
		submission.Exclusive = append(submission.Exclusive, transfer.PlacementsClaim(group))
	}
	return jobs.Submit(ctx, s.runner, submission)
}
