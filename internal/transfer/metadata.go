package transfer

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

// SchemasLock is taken before creating or dropping a schema of templates or branches, which all jobs share.
const SchemasLock = "hidden schemas"

// Forget removes tables that have no router or shard left from the metadata, with all that only they needed.
func Forget(ctx context.Context, run *jobs.Run, txn *fanout.Txn, members ddl.Family) error {
	conn := txn.Coordinator
	statements := slices.Concat([]string{sqltext.AdvisoryLock(SchemasLock)}, members.Drop(ddl.Template), members.DropRouteSchemas())
	if err := conn.Run(ctx, append(statements, sqltext.AdvisoryLock(sharedobj.LockName))...); err != nil {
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
	return OnEveryWorker(ctx, run, txn, removals)
}

// OnEveryWorker runs statements on each worker in use, as part of a step.
func OnEveryWorker(ctx context.Context, run *jobs.Run, txn *fanout.Txn, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	nodes, err := run.Cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	var units []fanout.Unit
	for _, node := range nodes.Workers() {
		units = append(units, fanout.UnitOn(node.ID, statements...))
	}
	return txn.Run(ctx, units, true)
}
