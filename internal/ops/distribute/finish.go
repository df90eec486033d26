package distribute

import (
	"cmp"
	"context"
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
	if err := d.pipeline.BeginCleanUp(ctx); err != nil {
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
		if err := d.hideOld(ctx, t); err != nil {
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

// confirm gives a worker that has lost the cutover its rows again, from the old tables.
func (d *distribution) confirm(ctx context.Context) error {
	tables, err := topology.LoadTables(ctx, d.run.Cluster.Queries)
	if err != nil {
		return err
	}
	return d.shards.Confirm(ctx, d.pipeline.Connections, tables, shardset.RefillSource{Source: func(t topology.Table) mover.Location {
		return mover.Location{Node: topology.CoordinatorID, Name: cmp.Or(tables.Get(t.ID).Old, t.Name)}
	}}, d.request.DDLLocks())
}

func (d *distribution) hideOld(ctx context.Context, t topology.Table) error {
	if !t.HasOld() || t.Old.Schema == ddl.OldSchema(t) {
		return nil
	}
	old, err := catalog.ReadNamed(ctx, d.run.Cluster.Queries, t.Old)
	if err != nil {
		return err
	}
	coordinator, policy := d.run.Cluster.Coordinator(), d.request.DDLLocks()
	if err := lockwait.OneByOne(ctx, d.run, coordinator, policy, ddl.ReownSequences(old, t.Name)); err != nil {
		return err
	}
	loose := cutLoose(old)
	if len(d.routers()) > 0 {
		loose = append(loose, d.shutOut(t.Old))
	}
	hidden := sqltext.Name{Schema: ddl.OldSchema(t), Name: t.Old.Name}
	return lockwait.InTransaction(ctx, d.run, coordinator, policy, lockwait.Statements(slices.Concat(loose, []string{
		ddl.CreateSchema(hidden.Schema),
		"GRANT USAGE ON SCHEMA " + hidden.Schema + " TO " + sqltext.Ident(old.Owner),
		"ALTER TABLE " + t.Old.String() + " SET SCHEMA " + hidden.Schema,
		"ALTER TABLE " + hidden.String() + " RENAME TO " + sqltext.Ident(t.Name.Name),
		ddl.DropSchemaIfEmpty(d.staged(t).Schema),
	})...))
}

// cutLoose keeps an old table from holding on to the application's sequences and functions.
func cutLoose(old catalog.Table) []string {
	var statements []string
	for _, c := range old.StoredColumns() {
		if c.Expression != "" {
			statements = append(statements, "ALTER TABLE ONLY "+old.Name.String()+" ALTER "+sqltext.Ident(c.Name)+" DROP DEFAULT")
		}
	}
	for _, trigger := range old.Triggers {
		statements = append(statements, "DROP TRIGGER "+sqltext.Ident(trigger.Name)+" ON "+old.Name.String())
	}
	return statements
}
