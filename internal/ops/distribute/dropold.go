package distribute

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

const dropOldKind = "drop old table"

// DropOld queues the job that drops a table kept from before its cutover, with its partitions.
func (s *Service) DropOld(ctx context.Context, name sqltext.Name, by string) (int64, error) {
	tables, err := topology.LoadTables(ctx, s.cluster.Queries)
	if err != nil {
		return 0, err
	}
	table, found := tables.Find(name)
	if !found {
		return 0, fmt.Errorf("distributed table %s: %w", name, verdict.ErrNotFound)
	}
	if !table.HasOld() {
		return 0, verdict.Problemf("no_old_table", "No table from before the cutover of %s is kept.", name).Err()
	}
	return jobs.Submit(ctx, s.runner, jobs.Submission[int32]{
		Kind: dropOldKind, Title: "Drop the old table of " + name.String(), By: by, Spec: table.ID, Exclusive: []string{jobs.TableClaim(name)},
	})
}

func openDropOld(_ context.Context, run *jobs.Run) (jobs.Work, error) {
	const step = "drop"
	id, err := jobs.Spec[int32](run)
	drop := func(ctx context.Context, txn *fanout.Txn) error {
		tables, err := topology.LoadTables(ctx, txn.Coordinator.Q)
		if err != nil {
			return err
		}
		return txn.Coordinator.Run(ctx, ddl.DropOldTable(tables, id)...)
	}
	return jobs.Work{
		Phases: []jobs.Phase{{Name: step, Run: func(ctx context.Context) error {
			return fanout.Atomically(ctx, run, fanout.Step{Name: step, Locks: lockwait.Default}, drop)
		}}},
		Committed: func(ctx context.Context) (bool, error) { return fanout.Committed(ctx, run, step) },
	}, err
}
