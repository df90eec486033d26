// Package drift compares every placement and router with its template, and
// every reference copy with its table, and repairs what differs.
package drift

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

const repairKind = "repair"

// Service measures drift and starts repairs.
type Service struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner
	silent  func(topology.NodeID) bool
}

// New registers the kind of job that repairs a table. silent reports whether a node has lately failed to answer.
func New(c *cluster.Cluster, runner *jobs.Runner, silent func(topology.NodeID) bool) *Service {
	runner.Register(jobs.Kind{Name: repairKind, Open: openRepair})
	return &Service{cluster: c, runner: runner, silent: silent}
}

// Measure looks at every table now. It waits for no lock and no worker for long, and says what it had to leave out.
func (s *Service) Measure(ctx context.Context) (Report, error) {
	return s.measure(ctx, func(topology.Table) bool { return true })
}

// Request asks for one table's repair. A partition is repaired with the whole table.
type Request struct {
	Table  sqltext.Name
	Locks  lockwait.Policy
	By     string
	Accept []string
}

// spec is a repair as its job keeps it.
type spec struct {
	Table int32           `json:"table"`
	Locks lockwait.Policy `json:"locks"`
	// Accepted holds what the operator could be shown. The job may find more.
	Accepted []risk `json:"accepted"`
	// Refill says that a reference table's own columns are repaired, and that its copies take their values from there.
	Refill bool `json:"refill,omitempty"`
}

// Repair queues the job that makes a table's routers, shards and copies equal to its template.
func (s *Service) Repair(ctx context.Context, r Request) (int64, error) {
	tables, err := topology.LoadTables(ctx, s.cluster.Queries)
	if err != nil {
		return 0, err
	}
	all := subjectsOf(tables)
	i := slices.IndexFunc(all, func(sub *subject) bool {
		_, found := sub.family.Tables().Find(r.Table)
		return found
	})
	if i < 0 {
		return 0, verdict.Problemf("not_distributed", "%s is neither a distributed table nor a reference table.", r.Table).At("table").Err()
	}
	root := all[i].root()
	report, err := s.measure(ctx, func(t topology.Table) bool { return t.ID == root.ID })
	if err != nil {
		return 0, err
	}
	planned := spec{Table: root.ID, Locks: r.Locks}
	for _, plan := range report.Plans {
		if err := plan.Permit(r.Accept); err != nil {
			return 0, err
		}
		planned.Accepted, planned.Refill = plan.risks, plan.refill
	}
	return jobs.Submit(ctx, s.runner, jobs.Submission[spec]{
		Kind: repairKind, Title: fmt.Sprintf("Repair %s", root.Name), By: r.By, Spec: planned,
		Exclusive: all[i].claims(), Shared: []string{jobs.SharedObjectsClaim, jobs.CopiesClaim, jobs.RoutingClaim},
	})
}
