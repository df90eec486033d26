package distribute

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster/generation"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// DropOldKind is the kind of the job that drops a table kept from before its cutover.
const DropOldKind = "drop old table"

// PlanDropOld says which table kept from before a cutover would be dropped.
func (s *Service) PlanDropOld(ctx context.Context, name sqltext.Name) (verdict.Summary, error) {
	plan, _, err := s.planDropOld(ctx, name)
	return plan, err
}

func (s *Service) planDropOld(ctx context.Context, name sqltext.Name) (verdict.Summary, topology.Table, error) {
	plan := verdict.NewSummary("Drop the old table of " + name.String())
	tables, err := topology.LoadTables(ctx, s.cluster.Queries)
	if err != nil {
		return plan, topology.Table{}, err
	}
	table, found := tables.Find(name)
	switch {
	case !found:
		err = fmt.Errorf("distributed table %s: %w", name, verdict.ErrNotFound)
	case !table.HasOld():
		plan.Problems = append(plan.Problems, verdict.Problemf("no_old_table", "No table from before the cutover of %s is kept.", name))
	default:
		plan.Hazards = append(plan.Hazards, verdict.Hazard{Code: "drops_old_table", Message: fmt.Sprintf(
			"%s, kept from before %s was distributed, is dropped. This cannot be undone. The shards are not touched.", table.Old, name)})
		var losses generation.Losses
		losses, err = generation.FindLosses(ctx, s.cluster)
		for _, worker := range losses.Unread {
			plan.Problems = append(plan.Problems, verdict.Problemf("worker_down",
				"%s does not answer, or has lost its data, so %s may hold the only copy of some rows. Bring the worker back first.", worker, table.Old))
		}
		if losses.Coordinator || losses.Worker {
			plan.Problems = append(plan.Problems, verdict.Problemf("went_back",
				"A node has gone back in time, so %s may hold the only copy of some rows. Restore the node, or accept the loss on its page.", table.Old))
		}
	}
	return plan, table, err
}

// DropOld queues the job that drops a table kept from before its cutover, with its partitions.
func (s *Service) DropOld(ctx context.Context, name sqltext.Name, by jobs.Requester) (int64, error) {
	// A request in one call accepts the hazard by asking. It still needs an approval, where that is required.
	if by.Plan == 0 {
		by.Accept = []string{verdict.AcceptAll}
	}
	plan, table, err := s.planDropOld(ctx, name)
	if err == nil {
		err = by.Permit(plan.Verdict)
	}
	if err != nil {
		return 0, err
	}
	return jobs.Submit(ctx, s.runner, jobs.Submission[int32]{
		Kind: DropOldKind, Title: plan.Title, By: by, Spec: table.ID, Exclusive: []string{jobs.TableClaim(name)},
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
