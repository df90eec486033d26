package distribute

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/queries"
)

func (d *distribution) cutover() cutover.Plan {
	var swap []string
	var swapRouters func(context.Context) error
	plan := cutover.Plan{
		Targets: d.workers(),
		Lock: func(ctx context.Context, txn *fanout.Txn, holding func()) (err error) {
			if swapRouters, err = d.stageRouters(ctx, txn); err != nil {
				return err
			}
			swap, err = d.lock(ctx, txn, holding)
			return err
		},
		Switch: func(ctx context.Context, txn *fanout.Txn) error {
			if err := txn.Coordinator.Run(ctx, swap...); err != nil {
				return fmt.Errorf("put the routers in place: %w", err)
			}
			if err := swapRouters(ctx); err != nil {
				return err
			}
			return txn.Run(ctx, d.shards.ForeignKeys(d.all), true)
		},
	}
	if d.saved.Empty {
		return plan
	}
	opener := d.opener()
	plan.Waiting = opener.Withdraw
	plan.Ready = func(ctx context.Context) error {
		// Only sessions that write open their links, so there is nothing to wait for if no change has been seen.
		if !d.request.OpenLinks || d.pipeline.Mover.Changes() == 0 || len(opener.Tables) == 0 {
			return nil
		}
		return opener.Open(ctx, d.request.Locks)
	}
	return plan
}

// lock locks the application out of the tables, and returns the statements with which the coordinator switches to the routers.
func (d *distribution) lock(ctx context.Context, txn *fanout.Txn, holding func()) ([]string, error) {
	conn := txn.Coordinator
	current, err := cutover.ReadLiveTables(ctx, conn, d.members)
	if err != nil {
		return nil, err
	}
	if err := d.checkUnchanged(ctx, conn.Q, current); err != nil {
		return nil, err
	}
	swap, err := current.PrepareSwap(ctx, conn.Q, d.staged, "Shardhelm has distributed it, and keeps this table only until the operator drops it")
	if err != nil {
		return nil, err
	}
	holding()
	if err := d.lockRoutingWorkers(ctx, txn); err != nil {
		return nil, err
	}
	if err := current.Lock(ctx, txn.Attempt, conn, d.members.Referenced(d.all)); err != nil {
		return nil, err
	}
	if err := d.checkStillEmpty(ctx, conn); err != nil {
		return nil, err
	}
	return append(swap, current.Live.ParentsFirst(func(m ddl.Member) []string {
		if m.Reference() {
			return append(ddl.CreateCopyTriggers(m.Name, d.saved.Workers), recordCutoverSQL(m.Table, 0))
		}
		return []string{recordCutoverSQL(m.Table, m.Def.OID)}
	})...), nil
}

func recordCutoverSQL(t topology.Table, old uint32) string {
	return fmt.Sprintf("UPDATE shardhelm.tables SET router = %s, old_table = nullif(%d, 0)::oid WHERE id = %d", t.Name.Regclass(), old, t.ID)
}

// checkUnchanged refuses changes that were made to the tables since the job checked them. The stream does not show them all.
func (d *distribution) checkUnchanged(ctx context.Context, q *queries.Queries, current *cutover.LiveTables) error {
	if err := d.checkFingerprints(current.Live); err != nil {
		return err
	}
	sharded := current.Live.Sharded()
	for _, m := range sharded {
		publications, err := q.ListPublications(ctx, m.Def.OID)
		if err != nil {
			return fmt.Errorf("list the publications of %s: %w", m.Name, err)
		}
		if len(publications) > 0 {
			return fmt.Errorf("%s: %w: it is now in publication %s", m.Name, mover.ErrAltered, publications[0].Name)
		}
		partitions, err := q.ListPartitions(ctx, m.Def.OID)
		if err != nil {
			return fmt.Errorf("list the partitions of %s: %w", m.Name, err)
		}
		if slices.ContainsFunc(partitions, func(oid uint32) bool { return !sharded.HasOID(oid) }) {
			return fmt.Errorf("%s: %w: it has a new partition", m.Name, mover.ErrAltered)
		}
	}
	return current.CheckDependents()
}

// checkStillEmpty looks, under the lock, for rows in tables that have not been copied because they had none.
func (d *distribution) checkStillEmpty(ctx context.Context, conn *cluster.Conn) error {
	if !d.saved.Empty {
		return nil
	}
	for _, m := range d.members.Roots() {
		var filled bool
		if err := conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+m.Name.String()+")").Scan(&filled); err != nil {
			return fmt.Errorf("check that %s is still empty: %w", m.Name, err)
		}
		if filled {
			return transfer.ErrNotEmpty
		}
	}
	return nil
}
