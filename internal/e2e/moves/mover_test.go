package moves

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/shardkey"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/queries"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startIdleJob stops the console, and returns a job that does nothing but stay owned until the test ends.
func startIdleJob(t *testing.T, c *rig.Cluster) *jobs.Run {
	t.Helper()
	c.StopConsole() // or it might take the job, whose kind it does not know
	nodes, err := cluster.Open(t.Context(), c.Coordinator.ConsoleURL(), cluster.DefaultMaxConnections)
	must(t, err)
	t.Cleanup(nodes.Close)

	started := make(chan *jobs.Run, 1)
	runner := jobs.NewRunner(nodes, slog.New(slog.NewTextHandler(t.Output(), nil)))
	runner.Register(jobs.Kind{Name: "idle", Open: func(_ context.Context, run *jobs.Run) (jobs.Work, error) {
		return jobs.Work{Phases: []jobs.Phase{{Name: "idle", Run: func(ctx context.Context) error {
			started <- run
			<-ctx.Done()
			return context.Cause(ctx)
		}}}}, nil
	}})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { runner.Run(t.Context()) })
	_, err = jobs.Submit(t.Context(), runner, jobs.Submission[struct{}]{Kind: "idle", Title: "Drive a mover", By: jobs.Requester{Name: "a test"}})
	must(t, err)
	select {
	case run := <-started:
		return run
	case <-time.After(rig.Patience):
		t.Fatal("the job did not start")
		return nil
	}
}

// reshardByID describes a transfer from t's shards, which are by k, to a new table "target" on each worker, by id.
func reshardByID(t *testing.T, c *rig.Cluster, run *jobs.Run, shards []rig.Placement) *mover.Table {
	t.Helper()
	table := &mover.Table{
		Name: "public.t", SourceKey: mover.Key{Column: "k", Type: shardkey.Bigint}, TargetKey: mover.Key{Column: "id", Type: shardkey.Bigint},
	}
	workers := run.Nodes.Workers().IDs() // in the order of c.Workers
	for _, shard := range shards {
		name, err := sqltext.ParseName(shard.Table)
		must(t, err)
		table.Sources = append(table.Sources, mover.Location{Node: workers[slices.Index(c.Workers, shard.Node)], Name: name})
	}
	shown := run.ShowTable(table.Name, workers)
	for i, worker := range c.Workers {
		worker.As(rig.ConsoleRole).Exec("CREATE TABLE target (k bigint, id bigint, v text, n int, stamp bigint, PRIMARY KEY (k, id))")
		table.Targets = append(table.Targets, mover.Location{Node: workers[i], Name: sqltext.Name{Schema: "public", Name: "target"}})
		table.Cells = append(table.Cells, jobs.Cell{Table: shown, Shard: i})
	}
	var err error
	table.Def, err = cluster.Query(t.Context(), run.Cluster, run.Nodes.Get(table.Sources[0].Node), func(q *queries.Queries) (catalog.Table, error) {
		return catalog.ReadNamed(t.Context(), q, table.Sources[0].Name)
	})
	must(t, err)
	return table
}

// No kind of job has several sources and several targets yet, so this test drives the mover itself.
func TestTheMoverTakesTwoSourcesToThreeTargets(t *testing.T) {
	t.Parallel()
	const rows = 600
	ctx, c := t.Context(), rig.New(t, rig.Options{Workers: 3})
	c.CreateTwinned(rows, "t")
	c.Distribute("t", "k", 2)
	shards := c.Placements("t")
	// PostgreSQL's own hash partitioning says where a row belongs.
	c.Owner.Exec("CREATE TABLE by_hash (key bigint) PARTITION BY HASH (key)")
	onBoth := func(sql string) { c.Owner.Exec(fmt.Sprintf(sql, "t") + "; " + fmt.Sprintf(sql, "twin.t")) }
	// Hashes do not compress, so these values are toasted, and an update that keeps them does not log them as new.
	onBoth("UPDATE %s SET v = (SELECT string_agg(md5(i::text), '' ORDER BY i) FROM generate_series(1, 300) i) WHERE id <= 100")

	run := startIdleJob(t, c)
	m := mover.New(run, 0, []*mover.Table{reshardByID(t, c, run, shards)}, mover.Limits{WALBytes: mover.DefaultWALBytes})
	defer m.Close()
	_, err := m.Publish(ctx, lockwait.Default)
	must(t, err)
	load := rig.StartLoad(c.App, rig.LoadOptions{Tables: []string{"t"}, Rows: rows, Seed: 1, Gentle: true})
	must(t, m.Copy(ctx))
	must(t, m.CatchUp(ctx))

	// Most of these rows change their target, and stay on their source.
	load.Still(func() { onBoth("UPDATE %s SET id = id + 10000 WHERE id <= 200") })
	load.Await(20)
	// Each target must lose the rows of that source, and keep those of the other.
	load.Still(func() {
		shards[0].Exec("TRUNCATE " + shards[0].Table)
		c.Owner.Exec("DELETE FROM twin.t WHERE satisfies_hash_partition('by_hash'::regclass, 2, 0, k)")
	})
	load.Await(40)
	load.Still(func() { onBoth("UPDATE %s SET id = id + 20000 WHERE id BETWEEN 201 AND 400") })
	must(t, m.Verify(ctx))
	load.Stop()
	must(t, m.Drain(ctx))

	c.EqualTwins("t")
	const list = "SELECT k, id, md5(v), n, stamp FROM %s ORDER BY k, id"
	for i, worker := range c.Workers {
		want := c.Owner.Text(fmt.Sprintf(list, "twin.t WHERE satisfies_hash_partition('by_hash'::regclass, 3, $1::int, id)"), i)
		worker.Want(want, fmt.Sprintf(list, "target"))
		worker.Want("t", "SELECT bool_or(id > 10000 AND length(v) > 9000) FROM target")
	}

	c.Workers[2].Exec("UPDATE target SET n = n + 1 WHERE id = (SELECT min(id) FROM target)")
	err = m.Verify(ctx)
	if !errors.Is(err, mover.ErrMismatch) || !strings.Contains(err.Error(), "worker-3") || strings.Count(err.Error(), "worker-") != 1 {
		t.Errorf("after a row on worker-3 was altered, Verify gave: %v", err)
	}
	must(t, m.Remove(ctx, lockwait.Default))
	c.NoLeftovers()
}
