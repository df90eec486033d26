package repair

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/ops/drift/compare"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// repairSite repairs one site in the open transaction, and commits it.
func (n *nodeRepair) repairSite(ctx context.Context, s compare.Site) error {
	n.changed = nil
	var routers *routing.Update
	compareSite := func(ctx context.Context) (compare.Result, error) {
		if s.Role == compare.Worker {
			return compare.CheckWorker(ctx, n.run.Cluster.Queries, n.conn, s, nil)
		}
		snapshot, err := compare.ReadSites(ctx, n.conn.Q, s)
		if err != nil {
			return compare.Result{}, fmt.Errorf("read the definitions: %w", err)
		}
		if s.Role == compare.RoutingWorker {
			return snapshot.CompareRouter(ctx, n.conn, s, routers)
		}
		return snapshot.Compare(s), nil
	}
	switch s.Role {
	case compare.Copy:
		return n.withCoordinator(ctx, func(coordinator *cluster.Conn) error { return n.repairCopy(ctx, coordinator, s, compareSite) })
	case compare.RoutingWorker:
		err := n.withCoordinator(ctx, func(coordinator *cluster.Conn) (err error) {
			routers, err = s.ReadRouters(ctx, coordinator.Q)
			return coordinator.Node.Wrap(err)
		})
		if err != nil {
			return err
		}
	case compare.Template, compare.Worker:
		// These repairs drop no column, so they need no second comparison.
		if _, err := n.apply(ctx, compareSite, compare.AllStages); err != nil {
			return err
		}
		return n.commit(ctx)
	}
	if s.Role == compare.Shard {
		if err := n.checkShown(ctx, compareSite); err != nil {
			return err
		}
	}
	// The first pass removes what is wrong, and gives the site its columns.
	if _, err := n.apply(ctx, compareSite, compare.ColumnStages); err != nil {
		return err
	}
	return n.addMissing(ctx, compareSite)
}

// A compareFunc compares a site as the open transaction has left it so far.
type compareFunc func(context.Context) (compare.Result, error)

// addMissing compares the site again, since dropping a column also drops its indexes and constraints.
// It adds what is missing, and commits only if no difference is left.
func (n *nodeRepair) addMissing(ctx context.Context, compareSite compareFunc) error {
	if _, err := n.apply(ctx, compareSite, compare.AllStages); err != nil {
		return err
	}
	result, err := compareSite(ctx)
	if err != nil {
		return err
	}
	if len(result.Differences) > 0 {
		d := result.Differences[0]
		return verdict.Problemf("not_repairable", "The %s of %s on %s would still differ, so it was left as it was. %s", result.Role, d.Table, n.node, d.Message).Err()
	}
	return n.commit(ctx)
}

// checkShown stops at a shard that has drifted further than a saved plan showed. The other sites are compared with the
// coordinator, so its own repair may change how they differ; checkAccepted covers them.
func (n *nodeRepair) checkShown(ctx context.Context, compareSite compareFunc) error {
	result, err := compareSite(ctx)
	if err != nil {
		return err
	}
	var effects verdict.Effects
	result.AddEffects(&effects)
	return n.run.CheckEffects(ctx, effects)
}

// note remembers, for the job's record, what the open transaction has found and done.
func (n *nodeRepair) note(result compare.Result, statements []string) {
	for _, d := range result.Differences {
		comment := strings.Join(strings.Fields(fmt.Sprintf("-- %s of %s: %s", result.Where(), d.Table, d.Message)), " ")
		if !slices.Contains(n.changed, comment) {
			n.changed = append(n.changed, comment)
		}
	}
	for _, statement := range statements {
		n.changed = append(n.changed, statement+";")
	}
}

// commit records the transaction first. After a crash in between, the site is repaired and recorded again; in the other order, a
// change could go unrecorded.
func (n *nodeRepair) commit(ctx context.Context) error {
	if len(n.changed) > 0 {
		if err := n.run.RecordSQL(ctx, strings.Join(n.changed, "\n")); err != nil {
			return err
		}
	}
	return n.conn.Run(ctx, "COMMIT")
}

// checkAccepted refuses a repair that has a problem, or a hazard that came up after the job was planned.
func (n *nodeRepair) checkAccepted(result compare.Result) error {
	risks, problems := result.Risks()
	for _, r := range risks {
		if !slices.Contains(n.Accepted, r) {
			return verdict.Problemf("unforeseen", "The repair on %s has a hazard that its plan did not show, so it stopped there: %s", n.node, r.Hazard.Message).Err()
		}
	}
	return verdict.Refuse(problems...)
}

// apply compares a site, runs its repair up to and including a stage, and returns what the comparison found.
func (n *nodeRepair) apply(ctx context.Context, compareSite compareFunc, last compare.Stage) (compare.Result, error) {
	result, err := compareSite(ctx)
	if err == nil {
		err = n.checkAccepted(result)
	}
	if err != nil {
		return result, err
	}
	statements := result.Statements(last)
	n.note(result, statements)
	if err = n.conn.Run(ctx, statements...); result.Role == compare.Shard {
		err = n.node.WrapShard(result.Root().Name.String(), result.Index, err)
	}
	return result, err
}

// repairCopy stops writes to the reference table until its copy has committed.
func (n *nodeRepair) repairCopy(ctx context.Context, coordinator *cluster.Conn, s compare.Site, compareSite compareFunc) error {
	if err := coordinator.Run(ctx, compare.StopWritesSQL(s.Root())); err != nil {
		return err
	}
	stopKeepAlive := coordinator.KeepAlive(ctx)
	found, err := n.apply(ctx, compareSite, compare.ColumnStages)
	if stopKeepAlive(); err != nil {
		return err
	}
	rows, err := compare.Rows(ctx, coordinator, n.conn, s.Root())
	if err != nil {
		return fmt.Errorf("compare the copy's rows: %w", err)
	}
	if len(rows) > 0 {
		// If columns have changed, here or on the coordinator, the hazards of that change already cover the rows.
		if !found.ChangesColumns() && !n.Refill {
			if err := n.checkAccepted(compare.Result{Site: s, Differences: rows}); err != nil {
				return err
			}
		}
		n.note(compare.Result{Site: s, Differences: rows}, nil)
		if err := refillCopy(ctx, coordinator, n.conn, s.Root()); err != nil {
			return err
		}
	}
	defer coordinator.KeepAlive(ctx)()
	return n.addMissing(ctx, compareSite)
}
