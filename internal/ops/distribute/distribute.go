// Package distribute holds the jobs that move a table's rows between nodes while it is in use.
package distribute

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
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
	runner.Register(jobs.Kind{Name: MoveKind, Open: openMove, Pausable: true})
	runner.Register(jobs.Kind{Name: RebalanceKind, Open: openRebalance, Pausable: true})
	runner.Register(jobs.Kind{Name: UndistributeKind, Open: s.openUndistribution, Pausable: true})
	runner.Register(jobs.Kind{Name: dropOldKind, Open: openDropOld})
	return s
}

// Care says how a job spares the application.
type Care struct {
	Limits mover.Limits `json:"limits"`
	// Locks is the cutover's policy. Every other lock has its timeout too.
	Locks lockwait.Policy `json:"locks"`
}

// patient is the policy for locks whose failure would end the job.
func (c Care) patient() lockwait.Policy {
	return lockwait.Policy{Timeout: c.Locks.Timeout, RetryFor: max(c.Locks.RetryFor, lockwait.Default.RetryFor)}
}

// Origin says who asks for a job, and which hazards they accept.
type Origin struct {
	By     string
	Accept []string
}

// Request asks for some tables to be distributed, or made reference tables, in one cutover.
type Request struct {
	readiness.Request
	Care
}

// Plan returns the readiness report. It changes nothing.
func (s *Service) Plan(ctx context.Context, request Request) (readiness.Report, error) {
	return readiness.Advise(ctx, s.cluster, request.Request)
}

// Start queues a distribution.
func (s *Service) Start(ctx context.Context, request Request, origin Origin) (int64, error) {
	report, err := readiness.Check(ctx, s.cluster, request.Request)
	if err != nil {
		return 0, err
	}
	if err := report.Permit(origin.Accept); err != nil {
		return 0, err
	}
	submission := jobs.Submission[Request]{
		Kind: readiness.Kind, Title: title(request.Members), By: origin.By, Spec: request, Sole: true,
		Shared: []string{jobs.SharedObjectsClaim, jobs.RoutingClaim},
	}
	for _, family := range report.Families {
		for _, def := range family {
			submission.Exclusive = append(submission.Exclusive, jobs.TableClaim(def.Name))
			for _, key := range def.ForeignKeys() {
				submission.Shared = append(submission.Shared, jobs.TableClaim(key.Referenced()))
			}
		}
	}
	if slices.ContainsFunc(request.Members, func(m readiness.Member) bool { return m.Key == "" }) {
		submission.Shared = append(submission.Shared, jobs.CopiesClaim)
	}
	if len(report.Group.Placements) > 0 {
		submission.Shared = append(submission.Shared, placementsClaim(report.Group))
	}
	return jobs.Submit(ctx, s.runner, submission)
}

// placementsClaim keeps a group's shards from moving while a table joins it. It
// names the group by its shape, since a default group may not exist yet.
func placementsClaim(group topology.Group) string {
	return fmt.Sprintf("placements of %d %s shards", len(group.Placements), group.KeyType)
}

func title(members []readiness.Member) string {
	var names []sqltext.Name
	for _, m := range members {
		names = append(names, m.Name)
	}
	switch first := members[0]; {
	case len(members) > 1:
		return "Distribute " + listNames(names)
	case first.Key == "":
		return "Make " + first.Name.String() + " a reference table"
	default:
		return "Distribute " + first.Name.String() + " by " + sqltext.Ident(first.Key)
	}
}

func listNames(names []sqltext.Name) string {
	const most = 3
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, name.String())
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-most)
	}
	return strings.Join(shown, ", ")
}
