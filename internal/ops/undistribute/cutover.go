package undistribute

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
)

func (u *undistribution) cutover() cutover.Plan {
	var swap []string
	var waited bool
	return cutover.Plan{
		Targets: []topology.NodeID{topology.CoordinatorID}, Others: u.sources.Nodes(),
		// A snapshot older than the copy would read the new table as empty, and the guard does not stop COPY TO. So the job waits for those.
		Ready: func(ctx context.Context) (err error) {
			if !waited && len(u.members.Sharded()) > 0 {
				err = cutover.WaitForOlderSnapshots(ctx, u.run)
				waited = err == nil
			}
			return err
		},
		Lock: func(ctx context.Context, txn *fanout.Txn, holding func()) (err error) {
			swap, err = u.lock(ctx, txn, holding)
			return err
		},
		Switch: func(ctx context.Context, txn *fanout.Txn) error {
			if err := txn.Coordinator.Run(ctx, swap...); err != nil {
				return fmt.Errorf("put the ordinary tables in place: %w", err)
			}
			if err := txn.Run(ctx, u.sources.Retirement(), true); err != nil {
				return err
			}
			return u.onRouters(ctx, txn, u.reroute)
		},
	}
}

// reroute drops a routing worker's routers.
func (u *undistribution) reroute(ctx context.Context, conn *cluster.Conn) error {
	return conn.Run(ctx, u.members.Sharded().ChildrenFirst(func(m ddl.Member) []string { return []string{ddl.Table.Drop(m.Name)} })...)
}

func (u *undistribution) onRouters(ctx context.Context, txn *fanout.Txn, work func(context.Context, *cluster.Conn) error) error {
	return txn.OnRouters(ctx, u.run.Nodes.Routing().IDs(), false, work)
}

// lock locks the application out of the tables, and returns the statements with which the coordinator switches to the ordinary tables.
func (u *undistribution) lock(ctx context.Context, txn *fanout.Txn, holding func()) ([]string, error) {
	conn := txn.Coordinator
	current, err := cutover.ReadLiveTables(ctx, conn, u.members)
	if err != nil {
		return nil, err
	}
	for _, m := range current.Live.Sharded() {
		if !m.Def.Unaltered(u.saved.Fingerprints[m.ID]) {
			return nil, fmt.Errorf("%s: %w", m.Name, mover.ErrAltered)
		}
	}
	if err := current.CheckDependents(); err != nil {
		return nil, err
	}
	swap, err := current.PrepareSwap(ctx, conn.Q, u.staged, "Shardhelm has undistributed it, and is about to drop this router")
	if err != nil {
		return nil, err
	}
	holding()
	err = u.onRouters(ctx, txn, func(ctx context.Context, conn *cluster.Conn) error {
		return txn.Attempt.LockAll(ctx, conn, ddl.LockTables(u.members.Sharded().Roots().Names()...))
	})
	if err != nil {
		return nil, err
	}
	if err := current.Lock(ctx, txn.Attempt, conn, u.members.Referenced(u.all)); err != nil {
		return nil, err
	}
	if err := u.sources.Lock(ctx, txn); err != nil {
		return nil, err
	}
	if err := u.sources.RefuseDrift(ctx, u.run.Cluster, u.run.Nodes); err != nil {
		return nil, err
	}
	return slices.Concat(swap, current.Live.ParentsFirst(u.activateSuccessor), u.members.Sharded().AddForeignKeys(u.all, ddl.OwnName)), nil
}

// activateSuccessor records that a router is gone, and gives its successor the triggers and GENERATED ALWAYS that copying had to avoid.
func (u *undistribution) activateSuccessor(router ddl.Member) []string {
	statements := []string{fmt.Sprintf("UPDATE shardhelm.tables SET router = NULL, job_id = %d WHERE id = %d", u.run.ID, router.ID)}
	if router.Reference() {
		return append(statements, ddl.DropCopyTriggers(router.Name)...)
	}
	for _, s := range router.Def.Sequences {
		if c, _ := router.Def.Column(s.ColumnName); s.IsIdentity && c.Identity == "a" {
			statements = append(statements, ddl.Table.Alter(router.Name, ddl.MakeIdentityAlways(c.Name)))
		}
	}
	return append(statements, ddl.Triggers(router.Name, router.Def)...)
}
