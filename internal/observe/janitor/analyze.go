package janitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	analyzeLockTimeout = 100 * time.Millisecond
	// yieldInterval is how often a running ANALYZE is checked for blocking another session.
	yieldInterval = 50 * time.Millisecond
	analyzeRetry  = 30 * time.Second
)

var errYielded = errors.New("gave way to a job or a session")

// keepAnalyzing analyzes routers, which autovacuum never does. It checks them at each interval, and also whenever a job has
// ended, since the job may have created a router.
func (j *Janitor) keepAnalyzing(ctx context.Context) {
	var seen queries.CountJobsRow
	var due time.Time
	for cluster.Sleep(ctx, taskInterval) == nil {
		now, err := j.cluster.Queries.CountJobs(ctx)
		if err != nil || now == seen && time.Now().Before(due) {
			continue
		}
		postponed, err := j.analyzeRouters(ctx)
		j.logFailure(ctx, "analyze routers", err)
		if seen, due = now, time.Now().Add(j.analyzeEvery); postponed || err != nil {
			due = time.Now().Add(min(analyzeRetry, j.analyzeEvery))
		}
	}
}

func (j *Janitor) analyzeRouters(ctx context.Context) (postponed bool, err error) {
	routers, err := j.cluster.Queries.ListRouterStatistics(ctx)
	if err != nil || len(routers) == 0 {
		return false, err
	}
	measured, err := j.status.Measure(ctx)
	if err != nil {
		return false, err
	}
	nodes, err := j.cluster.Nodes(ctx)
	if err != nil {
		return false, err
	}
	unanalyzed, failures := j.unanalyzedOn(ctx, nodes.Routing())
	for _, router := range routers {
		table, found := measured[router.ID]
		if !found {
			continue
		}
		// The shards' row estimates may never match the router's, so they are compared with those of the last ANALYZE.
		before, known := j.analyzedAt[router.ID]
		if !known {
			before = router.PlannerRows
		}
		everywhere := router.Unanalyzed || table.Size != nil && needsAnalyze(before, table.Size.Rows)
		due := unanalyzed[table.Name]
		if everywhere {
			due = append(cluster.Nodes{j.cluster.Coordinator()}, nodes.Routing()...)
		}
		switch err := j.analyzeIfFree(ctx, table.Table, due); {
		case errors.Is(err, errYielded):
			postponed = true
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", table.Name, err))
		case everywhere && table.Size != nil:
			j.analyzedAt[router.ID] = table.Size.Rows
		}
	}
	return postponed, failures
}

// unanalyzedOn returns, for each router, the routing workers that have never analyzed all of it.
func (j *Janitor) unanalyzedOn(ctx context.Context, workers cluster.Nodes) (map[sqltext.Name]cluster.Nodes, error) {
	unanalyzed := map[sqltext.Name]cluster.Nodes{}
	var failures error
	for _, worker := range workers {
		rows, err := cluster.Query(ctx, j.cluster, worker, func(q *queries.Queries) ([]queries.ListUnanalyzedRoutersRow, error) {
			return q.ListUnanalyzedRouters(ctx)
		})
		failures = errors.Join(failures, err)
		for _, row := range rows {
			name := sqltext.Name{Schema: row.Schema, Name: row.Name}
			unanalyzed[name] = append(unanalyzed[name], worker)
		}
	}
	return unanalyzed, failures
}

// needsAnalyze applies autovacuum's default threshold to the net change in the number of rows.
func needsAnalyze(before, now int64) bool { return max(now-before, before-now) > 50+before/10 }

func (j *Janitor) analyzeIfFree(ctx context.Context, table topology.Table, nodes cluster.Nodes) error {
	for _, node := range nodes {
		if busy, err := j.isClaimed(ctx, jobs.TableClaim(table.Name)); err != nil || busy {
			return cmp.Or(err, errYielded)
		}
		if err := j.analyze(ctx, table, node); err != nil {
			return err
		}
	}
	return nil
}

// isClaimed reports whether an unfinished job has the given exclusive claim.
func (j *Janitor) isClaimed(ctx context.Context, claim string) (bool, error) {
	working, err := j.cluster.Queries.ListJobs(ctx, queries.ListJobsParams{Claim: claim, Unfinished: true, MaxRows: 1})
	return len(working) > 0, err
}

// analyze runs ANALYZE on a router. That locks the router while it reads the shards, so, like autovacuum, it stops as soon as
// another session waits for the lock.
func (j *Janitor) analyze(ctx context.Context, table topology.Table, node cluster.Node) error {
	conn, err := node.Connect(ctx, cluster.Session{Name: "shardhelm analyze"})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	pid := int32(conn.PgConn().PID())

	var watching sync.WaitGroup
	defer watching.Wait()
	analyzing, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	watching.Go(func() {
		for cluster.Sleep(analyzing, yieldInterval) == nil {
			blocking, err := cluster.Query(ctx, j.cluster, node, func(q *queries.Queries) (bool, error) { return q.BlocksAnyone(ctx, pid) })
			if err != nil || blocking {
				stop(cmp.Or(err, errYielded))
			}
		}
	})
	err = conn.Run(analyzing, "BEGIN", sqltext.SetLockTimeout(analyzeLockTimeout), "ANALYZE "+table.Name.String(), "COMMIT")
	if err != nil && analyzing.Err() != nil {
		return context.Cause(analyzing)
	}
	return err
}
