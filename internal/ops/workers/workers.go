// Package workers adds workers to the cluster, removes them, and switches their routing on and off.
package workers

import (
	"context"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// The kinds of job.
const (
	AddKind     = "add worker"
	RemoveKind  = "remove worker"
	RoutingKind = "switch routing"
)

// Service plans and starts changes to the set of workers.
type Service struct {
	cluster *cluster.Cluster
	runner  *jobs.Runner
}

// New registers the kinds of job.
func New(c *cluster.Cluster, runner *jobs.Runner) *Service {
	runner.Register(jobs.Kind{Name: AddKind, Open: openAddition})
	runner.Register(jobs.Kind{Name: RemoveKind, Open: openRemoval})
	runner.Register(jobs.Kind{Name: RoutingKind, Open: openRoutingSwitch})
	return &Service{cluster: c, runner: runner}
}

// spec is what all kinds of job are submitted with. The URL stays in the worker's row.
type spec struct {
	Node topology.NodeID `json:"node"`
	// Routing says that the worker is to route.
	Routing bool `json:"routing"`
}

// Finish waits for one of this package's jobs, and returns its failure as a refusal.
func (s *Service) Finish(ctx context.Context, id int64) error {
	for {
		job, err := s.runner.Await(ctx, id, time.Minute)
		switch {
		case err != nil:
			return err
		case job.State == jobs.Succeeded:
			return nil
		case job.State == jobs.Canceled:
			return verdict.Problemf("canceled", "Job %d was canceled. Nothing was changed.", id).Err()
		case job.State == jobs.Failed && job.Phase == probePhase:
			return verdict.Problemf("link", "%s. Nothing was changed.", job.Error).At("link_address").Err()
		case job.State == jobs.Failed:
			return verdict.Problemf("job_failed", "%s. Nothing was changed.", job.Error).Err()
		}
	}
}

func (s *Service) find(ctx context.Context, name string) (cluster.Node, error) {
	nodes, err := s.cluster.Nodes(ctx)
	if err != nil {
		return cluster.Node{}, err
	}
	return nodes.Named(name)
}
