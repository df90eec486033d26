package distribute

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// undo leaves every database as it was. What burdens the application goes first.
func (d *distribution) undo(ctx context.Context) error {
	// A step may have committed just as the job was stopped.
	if err := d.load(ctx); err != nil || len(d.members) == 0 {
		return err
	}
	if d.mover != nil {
		policy := d.request.patient()
		if err := d.mover.Remove(ctx, policy); err != nil {
			return err
		}
		if err := d.opener().Remove(ctx, policy); err != nil {
			return err
		}
		if err := d.withdraw(ctx); err != nil {
			return err
		}
		if err := d.shards.Drop(ctx); err != nil {
			return err
		}
		if err := fanout.ForgetPieces(ctx, d.run, d.workers()); err != nil {
			return err
		}
	}
	return d.step(ctx, "undo", func(ctx context.Context, txn *fanout.Txn) error {
		if err := txn.Coordinator.Run(ctx, d.members.Sharded().Drop(d.staged)...); err != nil {
			return err
		}
		return forget(ctx, d.run, txn, d.members)
	})
}

// forget removes tables that have no router or shard left from the metadata, with all that only they needed.
func forget(ctx context.Context, run *jobs.Run, txn *fanout.Txn, members ddl.Family) error {
	conn := txn.Coordinator
	statements := slices.Concat([]string{sqltext.TakeTurn(schemasTurn)}, members.Drop(ddl.Template), dropRouteSchemas(members))
	if err := conn.Run(ctx, append(statements, sqltext.TakeTurn(sharedobj.Turn))...); err != nil {
		return err
	}
	for _, m := range members {
		if err := topology.ForgetTable(ctx, conn.Q, m.Table); err != nil {
			return err
		}
	}
	remaining, err := topology.LoadTables(ctx, conn.Q)
	if err != nil {
		return err
	}
	var schemas []string
	for _, t := range remaining.Where(topology.Table.Reference) {
		schemas = append(schemas, t.Name.Schema)
	}
	removals, err := sharedobj.Prune(ctx, conn.Q, schemas)
	if err != nil {
		return err
	}
	return onEveryWorker(ctx, run, txn, removals)
}

func dropRouteSchemas(members ddl.Family) []string {
	return members.Sharded().Leaves().Down(func(m ddl.Member) []string {
		return append([]string{sqltext.TakeTurn(ddl.GroupTurn(m.GroupID))}, ddl.DropRouteSchemas(m.Table)...)
	})
}
