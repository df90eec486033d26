// Package drift checks that every table in the cluster is as its template says, reports what differs, and queues repairs. Package compare does
// the comparing on each node, and package repair is the job.
package drift

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/generation"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/drift/compare"
	"github.com/shardhelm/shardhelm/internal/ops/drift/repair"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Service measures drift and starts repairs.
type Service struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner
	silent  func(topology.NodeID) bool

	last atomic.Pointer[Report]
	// wanted asks Watch to measure now. The channel that it is sent is closed once that is done.
	wanted chan chan struct{}
}

// New registers the kind of job that repairs a table. silent reports whether a node has lately failed to answer.
func New(c *cluster.Cluster, runner *jobs.Runner, silent func(topology.NodeID) bool) *Service {
	runner.Register(jobs.Kind{Name: repair.Kind, Open: repair.Open})
	return &Service{cluster: c, runner: runner, silent: silent, wanted: make(chan chan struct{}, 1)}
}

// Measure checks every table now. It waits only briefly for a lock or a worker, and reports what it had to leave out.
func (s *Service) Measure(ctx context.Context) (Report, error) {
	report, err := s.measure(ctx, func(topology.Table) bool { return true })
	if err != nil {
		return report, err
	}
	links, err := s.compareLinks(ctx)
	if report.Findings = append(report.Findings, links...); err == nil {
		s.last.Store(&report)
	}
	return report, err
}

// Request asks for one table's repair. A partition is repaired with the whole table.
type Request struct {
	Table sqltext.Name    `json:"table"`
	Locks lockwait.Policy `json:"locks"`
}

// Title returns the title of the plan's job.
func (p Plan) Title() string { return "Repair " + p.Table.String() }

// Plan measures one table's drift, and says what its repair would do.
func (s *Service) Plan(ctx context.Context, r Request) (Plan, error) {
	plan := Plan{Verdict: verdict.New(), Table: r.Table, Steps: []Step{}}
	tables, err := topology.LoadTables(ctx, s.cluster.Queries)
	if err != nil {
		return plan, fmt.Errorf("list the tables: %w", err)
	}
	all := compare.Tables(tables)
	i := slices.IndexFunc(all, func(table *compare.Table) bool {
		_, found := table.Family.Tables().Find(r.Table)
		return found
	})
	if i < 0 {
		plan.Problems = append(plan.Problems, verdict.Problemf("not_distributed", "%s is neither a distributed table nor a reference table.", r.Table).At("table"))
		return plan, nil
	}
	root := all[i].Root()
	report, err := s.measure(ctx, func(t topology.Table) bool { return t.ID == root.ID })
	if len(report.Plans) > 0 {
		plan = report.Plans[0]
	}
	plan.Table, plan.Gaps, plan.table = root.Name, report.Gaps, all[i]
	if err != nil || len(plan.Hazards) == 0 {
		return plan, err
	}
	losses, err := generation.FindLosses(ctx, s.cluster)
	if losses.Coordinator {
		plan.Problems = append(plan.Problems, verdict.Problemf("went_back", "The coordinator has gone back in time, so the workers may hold the only "+
			"copy of what this repair would remove. Restore the coordinator, or accept the loss on its page."))
	}
	return plan, err
}

// Repair queues the job that makes a table's routers, shards and copies equal to its template.
func (s *Service) Repair(ctx context.Context, r Request, by jobs.Requester) (int64, error) {
	plan, err := s.Plan(ctx, r)
	if err == nil {
		err = by.Permit(plan.Verdict)
	}
	if err != nil {
		return 0, err
	}
	return s.submit(ctx, plan, r.Locks, by)
}

func (s *Service) submit(ctx context.Context, plan Plan, locks lockwait.Policy, by jobs.Requester) (int64, error) {
	return jobs.Submit(ctx, s.runner, jobs.Submission[repair.Spec]{
		Kind: repair.Kind, Title: plan.Title(), By: by,
		Spec:      repair.Spec{Table: plan.table.Root().ID, Locks: locks, Accepted: plan.risks, Refill: plan.refill},
		Exclusive: plan.table.Claims(), Shared: []string{jobs.SharedObjectsClaim, jobs.CopiesClaim, jobs.RoutingClaim},
	})
}
