// Package janitor runs the background tasks that belong to no job: it settles in-doubt transactions, lifts guards, analyzes
// routers, clears old plans away, finishes rotations, and updates the workers' metadata and links. Each task is safe to repeat, and to run in several
// consoles at once.
package janitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/twophase"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/ops/links"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
)

const (
	taskInterval = 2 * time.Second
	taskTimeout  = time.Minute
)

// Janitor runs the background tasks of one cluster.
type Janitor struct {
	cluster      *cluster.Cluster
	status       *status.Reader
	log          *slog.Logger
	analyzeEvery time.Duration

	unmigrated sync.Map // the workers that were unreachable at the start, by topology.NodeID
	staleLinks sync.Map // the routing workers whose links have not been renewed since the start
	lastErrors sync.Map // the last error of each task
	// analyzedAt holds how many rows each table's shards had when its router was last analyzed.
	analyzedAt map[int32]int64
}

// New returns a janitor that looks at routers' statistics at the given interval, or never if it is 0.
func New(c *cluster.Cluster, s *status.Reader, log *slog.Logger, analyzeEvery time.Duration) *Janitor {
	return &Janitor{cluster: c, status: s, log: log, analyzeEvery: analyzeEvery, analyzedAt: map[int32]int64{}}
}

// Run runs the background tasks until ctx ends.
func (j *Janitor) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() {
		for ctx.Err() == nil {
			j.logFailure(ctx, "settle in-doubt transactions", j.settle(ctx))
			_ = cluster.Sleep(ctx, taskInterval)
		}
	})
	tasks.Go(func() {
		for ctx.Err() == nil {
			j.logFailure(ctx, "clear old plans away", plans.ClearOld(ctx, j.cluster.Queries))
			_ = cluster.Sleep(ctx, time.Hour)
		}
	})
	tasks.Go(func() {
		for cluster.Sleep(ctx, taskInterval) == nil {
			j.logFailure(ctx, "rotate the links' passwords", links.RotateDue(ctx, j.cluster, audit.Console))
		}
	})
	if j.analyzeEvery > 0 {
		tasks.Go(func() { j.keepAnalyzing(ctx) })
	}
	j.cluster.PollNodes(ctx, taskInterval, func(node cluster.Node) {
		if node.ID != topology.CoordinatorID {
			j.logFailure(ctx, "tend "+node.Name, j.maintainWorker(ctx, node))
		}
	})
}

func (j *Janitor) settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	report, err := twophase.Recover(ctx, j.cluster)
	return report.Log(j.log, err)
}

func (j *Janitor) maintainWorker(ctx context.Context, worker cluster.Node) error {
	ctx, cancel := context.WithTimeout(ctx, taskTimeout)
	defer cancel()
	if _, behind := j.unmigrated.Load(worker.ID); behind {
		if err := worker.Migrate(ctx); err != nil {
			return fmt.Errorf("migrate the metadata: %w", err)
		}
		j.unmigrated.Delete(worker.ID)
	}
	err := cutover.LiftGuardsOn(ctx, j.cluster, worker)
	if _, behind := j.staleLinks.Load(worker.ID); behind {
		err = errors.Join(err, j.relink(ctx, worker))
	}
	return errors.Join(err, links.Follow(ctx, j.cluster, worker))
}

// logFailure logs a task's error, unless the task's previous run failed with the same one.
func (j *Janitor) logFailure(ctx context.Context, task string, err error) {
	if err == nil || ctx.Err() != nil {
		j.lastErrors.Delete(task)
		return
	}
	message := pgerr.Describe(err)
	if last, _ := j.lastErrors.Swap(task, message); last != message {
		j.log.Warn("a chore failed, and will be tried again", "chore", task, "error", message)
	}
}
