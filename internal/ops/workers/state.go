package workers

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/cluster/generation"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// SetDraining marks a worker as one that gets no new shards, or lifts that mark.
func (s *Service) SetDraining(ctx context.Context, name string, draining bool, by string) error {
	node, err := s.find(ctx, name)
	if err != nil {
		return err
	}
	if node.ID == topology.CoordinatorID {
		return verdict.Problemf("is_coordinator", "The coordinator holds no shards.").Err()
	}
	event := audit.Event{Kind: audit.Node, By: by, Message: fmt.Sprintf("Let %s get new shards again.", node)}
	if draining {
		event.Message = fmt.Sprintf("Marked %s as draining.", node)
	}
	return s.cluster.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if changed, err := q.SetWorkerDraining(ctx, queries.SetWorkerDrainingParams{ID: int32(node.ID), Draining: draining}); err != nil || changed == 0 {
			return err
		}
		return audit.Record(ctx, q, event)
	})
}

// AcceptLoss takes a node that has gone back in time as it is now, so that it no longer counts as a problem.
func (s *Service) AcceptLoss(ctx context.Context, name, by string) error {
	nodes, err := s.cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	node, err := nodes.Named(name)
	if err != nil {
		return err
	}
	readings := generation.ReadAll(ctx, s.cluster, nodes.Workers())
	if _, read := readings[node.ID]; !read && node.ID != topology.CoordinatorID {
		return verdict.Problemf("node_unreachable", "Cannot read the generation of %s.", node).Err()
	}
	return s.cluster.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		for _, worker := range nodes.Workers() {
			r := readings[worker.ID]
			if lost := worker.ID == node.ID && r.WorkerLost() > 0 || node.ID == topology.CoordinatorID && r.CoordinatorLost() > 0; !lost {
				continue
			}
			if err := generation.Accept(ctx, q, worker, r); err != nil {
				return err
			}
			if err := audit.Record(ctx, q, audit.Event{Kind: audit.Node, By: by, Message: "Accepted: " + r.Describe(worker.Name)}); err != nil {
				return err
			}
		}
		return nil
	})
}
