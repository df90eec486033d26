package janitor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
)

const (
	analyzeLockTimeout = 100 * time.Millisecond
	// yieldInterval is how soon an ANALYZE notices a job that may want its locks.
	yieldInterval = 100 * time.Millisecond
)

var errJobFirst = errors.New("a job goes first")

// analyzeRouters refreshes the statistics of routers, which autovacuum never does.
func (j *Janitor) analyzeRouters(ctx context.Context) error {
	sizes, err := j.monitor.DistributedSizes(ctx)
	if err != nil {
		return err
	}
	var failures error
	for table, size := range sizes {
		before, known := j.analyzedAt[table.ID]
		if !known {
			if before, err = j.cluster.Queries.GetPlannerRows(ctx, table.Router); err != nil {
				return err
			}
		}
		if !stale(before, size.Rows) {
			continue
		}
		switch err := j.analyze(ctx, table); {
		case err == nil:
			j.analyzedAt[table.ID] = size.Rows
		case !errors.Is(err, errJobFirst):
			failures = errors.Join(failures, fmt.Errorf("%s: %w", table.Name, err))
		}
	}
	return failures
}

// stale is autovacuum's default rule, applied to the net change in rows.
func stale(before, now int64) bool {
	return before < 0 || max(now-before, before-now) > 50+before/10
}

// analyze holds locks on the router and on every shard for as long as it reads them, so it gives way to any job.
func (j *Janitor) analyze(ctx context.Context, table cluster.Table) error {
	if err := j.idle(ctx); err != nil {
		return err
	}
	conn, err := j.cluster.Coordinator().Connect(ctx, cluster.Session{Name: "shardhelm analyze"})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)

	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	watching.Go(func() {
		for cluster.Pause(ctx, yieldInterval) == nil {
			if err := j.idle(ctx); err != nil {
				stop(err)
			}
		}
	})
	err = conn.Run(ctx, "BEGIN", cluster.SetLockTimeout(analyzeLockTimeout), "ANALYZE "+table.Name.String(), "COMMIT")
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (j *Janitor) idle(ctx context.Context) error {
	jobs, err := j.cluster.Queries.CountJobs(ctx)
	if err == nil && jobs.Unfinished > 0 {
		return errJobFirst
	}
	return err
}
