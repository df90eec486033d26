package distribute

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/transfer/shardset"
)

// finish leaves nothing but the routers, their shards, and the old tables in hidden schemas.
func (d *distribution) finish(ctx context.Context) error {
	d.pipeline.BeginCleanUp(ctx)
	if err := d.pipeline.RemoveStreams(ctx); err != nil {
		return err
	}
	policy := d.request.DDLLocks()
	if err := d.opener().Remove(ctx, policy); err != nil {
		return err
	}
	tables, err := topology.LoadTables(ctx, d.run.Cluster.Queries)
	if err != nil {
		return err
	}
	for _, t := range tables.Where(func(t topology.Table) bool { return t.JobID == d.run.ID && !t.Reference() }) {
		if err := d.hideOldTable(ctx, t); err != nil {
			return err
		}
	}
	if err := d.confirm(ctx); err != nil {
		return err
	}
	if err := d.pipeline.ConfirmRouters(ctx); err != nil {
		return err
	}
	if err := d.shards.Finish(ctx, tables, policy); err != nil {
		return err
	}
	return d.pipeline.EndCleanUp(ctx)
}

// confirm checks that every worker has the cutover. A worker that has lost it in a failover is filled again from the old tables.
func (d *distribution) confirm(ctx context.Context) error {
	tables, err := topology.LoadTables(ctx, d.run.Cluster.Queries)
	if err != nil {
		return err
	}
	return d.shards.Confirm(ctx, d.pipeline.Connections, tables, shardset.RefillSource{Source: func(t topology.Table) mover.Origin {
		return mover.At(topology.CoordinatorID, cmp.Or(tables.Get(t.ID).Old, t.Name))
	}}, d.request.DDLLocks())
}

func (d *distribution) hideOldTable(ctx context.Context, t topology.Table) error {
	if !t.HasOld() || t.Old.Schema == ddl.OldSchema(t) {
		return nil
	}
	old, err := catalog.ReadNamed(ctx, d.run.Cluster.Queries, t.Old)
	if err != nil {
		return fmt.Errorf("read the old table of %s: %w", t.Name, err)
	}
	coordinator, policy := d.run.Cluster.Coordinator(), d.request.DDLLocks()
	if err := lockwait.OneByOne(ctx, d.run, coordinator, policy, ddl.ReownSequences(old, t.Name)); err != nil {
		return fmt.Errorf("give the sequences of %s to its router: %w", t.Name, err)
	}
	detach := dropDefaultsAndTriggers(old)
	if len(d.routingWorkers()) > 0 {
		detach = append(detach, d.revokeFromLink(t.Old))
	}
	hidden := sqltext.Name{Schema: ddl.OldSchema(t), Name: t.Old.Name}
	return lockwait.InTransaction(ctx, d.run, coordinator, policy, lockwait.Statements(slices.Concat(detach, []string{
		ddl.CreateSchema(hidden.Schema),
		ddl.GrantSchemaPrivileges("USAGE", hidden.Schema, old.Owner),
		ddl.Table.SetSchema(t.Old, hidden.Schema),
		ddl.Table.Rename(hidden, t.Name.Name),
		ddl.DropSchemaIfEmpty(d.staged(t).Schema),
	})...))
}

// dropDefaultsAndTriggers keeps an old table from depending on the application's sequences and functions.
func dropDefaultsAndTriggers(old catalog.Table) []string {
	var statements []string
	for _, c := range old.StoredColumns() {
		if c.Expression != "" {
			statements = append(statements, ddl.Alter(old.Name, true, ddl.DropDefault(c.Name))...)
		}
	}
	for _, trigger := range old.Triggers {
		statements = append(statements, ddl.DropTrigger(old.Name, trigger.Name))
	}
	return statements
}
