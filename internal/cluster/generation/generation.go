// Package generation notices that a node has gone back in time, as one does that is restored from a backup or replaced by a standby
// that lags.
//
// Each worker holds a number, its generation. To raise it, a console records on the coordinator that it has sent the next number,
// writes that on the worker, and records that it is confirmed. So whatever dies, a worker that is below the confirmed number has lost
// commits, and one that is above the sent number shows that the coordinator has. Nothing is raised while either holds.
package generation

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

// Reading is a worker's generation, and what the coordinator expects of it.
type Reading struct {
	Number, confirmed, sent int64
}

// WorkerLost returns how many generations the worker has lost. Each stands for about a second in which a console was running.
func (r Reading) WorkerLost() int64 { return max(0, r.confirmed-r.Number) }

// CoordinatorLost returns how many generations the coordinator has lost.
func (r Reading) CoordinatorLost() int64 { return max(0, r.Number-r.sent) }

// Agrees reports whether neither has lost any.
func (r Reading) Agrees() bool { return r.WorkerLost()+r.CoordinatorLost() == 0 }

// Read compares a worker with the coordinator. A raise that runs meanwhile cannot make them disagree.
func Read(ctx context.Context, c *cluster.Cluster, worker cluster.Node) (Reading, error) {
	before, err := c.Queries.GetExpectedGeneration(ctx, int32(worker.ID))
	if err != nil {
		return Reading{}, c.Coordinator().Wrap(err)
	}
	number, err := cluster.Query(ctx, c, worker, func(q *queries.Queries) (int64, error) { return q.GetGeneration(ctx) })
	if err != nil {
		return Reading{}, err
	}
	r := Reading{Number: number, confirmed: before.Confirmed, sent: before.Sent}
	if r.CoordinatorLost() > 0 {
		after, err := c.Queries.GetExpectedGeneration(ctx, int32(worker.ID))
		if err != nil {
			return Reading{}, c.Coordinator().Wrap(err)
		}
		r.sent = after.Sent
	}
	return r, nil
}

// Raiser raises generations.
type Raiser struct {
	cluster *cluster.Cluster
	// writing keeps commits that wait for the coordinator's standby from filling its pool.
	writing *semaphore.Weighted
}

// NewRaiser returns a raiser for one console.
func NewRaiser(c *cluster.Cluster) *Raiser {
	return &Raiser{cluster: c, writing: semaphore.NewWeighted(1)}
}

// Raise gives a worker the generation after a reading's, unless the two disagree or another console has just done so.
func (g *Raiser) Raise(ctx context.Context, worker cluster.Node, r Reading) error {
	if !r.Agrees() {
		return nil
	}
	id, next := int32(worker.ID), r.sent+1
	var rows int64
	err := g.onCoordinator(ctx, func(q *queries.Queries) (err error) {
		rows, err = q.SendGeneration(ctx, queries.SendGenerationParams{WorkerID: id, Sent: next})
		return err
	})
	if err != nil || rows == 0 {
		return err
	}
	rows, err = cluster.Query(ctx, g.cluster, worker, func(q *queries.Queries) (int64, error) {
		return q.RaiseGeneration(ctx, queries.RaiseGenerationParams{Seen: r.Number, Wanted: next})
	})
	if err != nil || rows == 0 {
		return err
	}
	return g.onCoordinator(ctx, func(q *queries.Queries) error {
		return q.ConfirmGeneration(ctx, queries.ConfirmGenerationParams{WorkerID: id, Confirmed: next})
	})
}

func (g *Raiser) onCoordinator(ctx context.Context, write func(*queries.Queries) error) error {
	if err := g.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer g.writing.Release(1)
	return g.cluster.Coordinator().Wrap(write(g.cluster.Queries))
}

// readLimit is how long ReadAll waits for a worker.
const readLimit = 3 * time.Second

// ReadAll returns the readings of the workers that answer.
func ReadAll(ctx context.Context, c *cluster.Cluster, workers cluster.Nodes) map[topology.NodeID]Reading {
	ctx, cancel := context.WithTimeout(ctx, readLimit)
	defer cancel()
	readings := map[topology.NodeID]Reading{}
	var mu sync.Mutex
	var reading sync.WaitGroup
	for _, worker := range workers {
		reading.Go(func() {
			if r, err := Read(ctx, c, worker); err == nil {
				mu.Lock()
				defer mu.Unlock()
				readings[worker.ID] = r
			}
		})
	}
	reading.Wait()
	return readings
}

// Losses says who has gone back in time, as far as the workers that answer show.
type Losses struct {
	Coordinator, Worker bool
	// Unread are the workers that do not answer, or whose database is empty.
	Unread cluster.Nodes
}

// FindLosses reads every worker's generation.
func FindLosses(ctx context.Context, c *cluster.Cluster) (losses Losses, err error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return losses, err
	}
	readings := ReadAll(ctx, c, nodes.Workers())
	for _, worker := range nodes.Workers() {
		r, read := readings[worker.ID]
		if !read {
			losses.Unread = append(losses.Unread, worker)
		}
		losses.Coordinator, losses.Worker = losses.Coordinator || r.CoordinatorLost() > 0, losses.Worker || r.WorkerLost() > 0
	}
	return losses, nil
}

// Accept makes the coordinator expect the generation that a worker has, and so ends their disagreement.
func Accept(ctx context.Context, q *queries.Queries, worker cluster.Node, r Reading) error {
	if err := q.AcceptGeneration(ctx, queries.AcceptGenerationParams{WorkerID: int32(worker.ID), Number: r.Number}); err != nil {
		return fmt.Errorf("record the generation of %s: %w", worker, err)
	}
	return nil
}

// Describe says who has lost what, or returns "".
func (r Reading) Describe(worker string) string {
	switch {
	case r.WorkerLost() > 0:
		return fmt.Sprintf("%s has gone back in time: it lacks at least the last %d s of its commits. It was restored from an older copy, "+
			"or replaced by a standby that lagged.", worker, r.WorkerLost())
	case r.CoordinatorLost() > 0:
		return fmt.Sprintf("The coordinator has gone back in time: %s is at least %d s ahead of it. Shards and reference copies may hold rows "+
			"that the coordinator knows nothing of.", worker, r.CoordinatorLost())
	}
	return ""
}
