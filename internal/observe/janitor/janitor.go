// Package janitor does the chores that belong to no job: it settles in-doubt
// transactions, lifts guards, analyzes routers, and renews the workers' metadata and links.
// Each chore is safe to repeat, and to run in several consoles at once.
package janitor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/twophase"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
)

const (
	choreInterval = 2 * time.Second
	choreTimeout  = time.Minute
)

// Janitor does the chores of one cluster.
type Janitor struct {
	cluster      *cluster.Cluster
	status       *status.Reader
	log          *slog.Logger
	analyzeEvery time.Duration

	unmigrated sync.Map // the workers that were away at the start, by topology.NodeID
	unlinked   sync.Map // the routing workers whose links have not been renewed since the start
	complaints sync.Map // the last error of each chore
	// analyzedAt holds how many rows each table's shards had when its router was last analyzed.
	analyzedAt map[int32]int64
}

// New returns a janitor that looks at routers' statistics at the given interval, or never if it is 0.
func New(c *cluster.Cluster, s *status.Reader, log *slog.Logger, analyzeEvery time.Duration) *Janitor {
	return &Janitor{cluster: c, status: s, log: log, analyzeEvery: analyzeEvery, analyzedAt: map[int32]int64{}}
}

// Run does the chores until ctx ends.
func (j *Janitor) Run(ctx context.Context) {
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() {
		for ctx.Err() == nil {
			j.report(ctx, "settle in-doubt transactions", j.settle(ctx))
			_ = cluster.Sleep(ctx, choreInterval)
		}
	})
	if j.analyzeEvery > 0 {
		chores.Go(func() { j.keepAnalyzing(ctx) })
	}
	j.cluster.VisitNodesEvery(ctx, choreInterval, func(node cluster.Node) {
		if node.ID != topology.CoordinatorID {
			j.report(ctx, "tend "+node.Name, j.tend(ctx, node))
		}
	})
}

func (j *Janitor) settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	report, err := twophase.Recover(ctx, j.cluster)
	for _, found := range report.Found {
		if found.Settled {
			j.log.Info("settled an in-doubt transaction", "node", found.Node, "gid", found.GID, "decision", found.Decision)
		} else {
			err = errors.Join(err, report.Unreached[found.Node.ID])
		}
	}
	return err
}

func (j *Janitor) tend(ctx context.Context, worker cluster.Node) error {
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	if _, behind := j.unmigrated.Load(worker.ID); behind {
		if err := worker.Migrate(ctx); err != nil {
			return err
		}
		j.unmigrated.Delete(worker.ID)
	}
	err := cutover.LiftGuardsOn(ctx, j.cluster, worker)
	if _, behind := j.unlinked.Load(worker.ID); behind {
		err = errors.Join(err, j.relink(ctx, worker))
	}
	return err
}

// report logs a chore's failure once, not at every try.
func (j *Janitor) report(ctx context.Context, chore string, err error) {
	if err == nil || ctx.Err() != nil {
		j.complaints.Delete(chore)
		return
	}
	complaint := pgerr.Describe(err)
	if last, _ := j.complaints.Swap(chore, complaint); last != complaint {
		j.log.Warn("a chore failed, and will be tried again", "chore", chore, "error", complaint)
	}
}
