package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

func (op *operation) rename(ctx context.Context, cmd script.Rename) error {
	target := op.names[cmd.Relation]
	if !target.managed() {
		return op.runOnCoordinator(ctx)
	}
	table := target.table
	if err := op.markChanged(ctx, table); err != nil {
		return err
	}
	before, err := op.readTemplates(ctx, topology.Tables{table})
	if err != nil {
		return err
	}
	if cmd.Part == script.Constraint && table.Reference() && !before[0].HasConstraint(cmd.From) {
		return op.onReferenceTable(ctx)
	}
	if _, err := op.onTemplates(ctx, op.Render(op.forTemplates(table))); err != nil {
		return err
	}
	def, onRouter := before[0], true
	statement := func(name sqltext.Name) string { return ddl.Table.Rename(name, cmd.To) }
	switch {
	case cmd.Part == script.Column:
		if err := op.checkReserved(ctx, table, cmd.To); err != nil {
			return err
		}
		statement, onRouter = func(name sqltext.Name) string { return ddl.RenameColumn(name, cmd.From, cmd.To) }, !target.index
	case cmd.Part == script.Constraint:
		op.freeConstraintNames(table, cmd.To)
		statement = func(name sqltext.Name) string { return ddl.RenameConstraint(name, cmd.From, cmd.To) }
		onRouter = def.HasMirror(cmd.From) || def.HasValidNotNull(cmd.From)
	case target.index:
		statement, onRouter = func(name sqltext.Name) string { return ddl.Index.Rename(name, cmd.To) }, def.HasMirror(target.name.Name)
	}
	op.onShards(table, func(index int) []string {
		return []string{statement(ddl.Shard(table, index).Sibling(target.name.Name))}
	})
	if onRouter {
		if err := op.onRouters(ctx, statement(target.name)); err != nil {
			return err
		}
	}
	if target.index {
		return nil
	}
	return op.recordRename(ctx, cmd, table)
}

// recordRename lets the metadata and the foreign partitions follow a new name.
func (op *operation) recordRename(ctx context.Context, cmd script.Rename, table topology.Table) error {
	switch {
	case cmd.Part == script.Column && cmd.From == table.Key:
		renamed := slices.Clone(op.out.tables)
		for i := range renamed {
			renamed[i].Key = cmd.To
		}
		return op.saveTables(ctx, renamed...)
	case cmd.Part == script.Whole:
		if err := op.onRouters(ctx, ddl.RenameRoutes(table, cmd.To)...); err != nil {
			return err
		}
		table.Name.Name = cmd.To
		return op.saveTables(ctx, table)
	}
	return nil
}

// saveTables saves the names and keys of tables.
func (op *operation) saveTables(ctx context.Context, tables ...topology.Table) error {
	for _, t := range tables {
		op.out.exclusive = append(op.out.exclusive, jobs.TableClaim(t.Name))
		if err := op.q.UpdateTable(ctx, queries.UpdateTableParams{ID: t.ID, SchemaID: t.SchemaID, Name: t.Name.Name, KeyColumn: t.Key}); err != nil {
			return fmt.Errorf("record the name and key of %s: %w", t.Name, err)
		}
	}
	return op.reload(ctx)
}

// withName returns a table under another name. It gives the name's schema a number and a template schema, if it has none yet.
func (op *operation) withName(ctx context.Context, t topology.Table, name sqltext.Name) (topology.Table, error) {
	if ddl.IsHiddenSchema(name.Schema) {
		return t, refusef("hidden_schema", "%s is one of Shardhelm's own schemas.", name.Schema)
	}
	id, err := op.q.NumberSchema(ctx, name.Schema)
	if err != nil {
		return t, fmt.Errorf("number schema %s: %w", name.Schema, err)
	}
	t.Name, t.SchemaID = name, id
	return t, op.exec(ctx, ddl.CreateSchema(ddl.TemplateSchema(id)))
}

func (op *operation) setSchema(ctx context.Context, cmd script.SetSchema) error {
	target := op.names[cmd.Table]
	if !target.managed() || target.index {
		return op.runOnCoordinator(ctx)
	}
	from := target.table
	if err := op.markChanged(ctx, from); err != nil || from.Name.Schema == cmd.Schema {
		return err
	}
	to, err := op.withName(ctx, from, sqltext.Name{Schema: cmd.Schema, Name: from.Name.Name})
	if err != nil {
		return err
	}
	if _, err := op.onTemplates(ctx, generatedSQL(ddl.Table.SetSchema(ddl.Template(from), ddl.Template(to).Schema))); err != nil {
		return err
	}
	if err := op.lockGroupSchemas(ctx, from); err != nil {
		return err
	}
	op.out.locksPerRoute, op.out.locksPerShard = locksToDropRoute, op.out.locksPerShard+2
	if err := op.onRouters(ctx, append([]string{ddl.Table.SetSchema(from.Name, cmd.Schema)}, ddl.MoveRoutes(from, to)...)...); err != nil {
		return err
	}
	if from.Reference() {
		copies, err := catalog.WithStandardSettings(ctx, op.q, func() ([]string, error) { return op.shared.ShareSchema(ctx, cmd.Schema) })
		if err != nil {
			return err
		}
		op.onWorkers(copies...)
	}
	placements := op.placements(from)
	op.onShards(from, func(index int) []string {
		shard := ddl.Shard(from, index)
		statements := []string{ddl.Table.SetSchema(shard, ddl.Shard(to, index).Schema)}
		if from.Reference() {
			return statements
		}
		return slices.Concat(ddl.OpenShardSchema(to, index, op.cluster.LinkRole(placements[index])), statements, []string{ddl.DropSchemaIfEmpty(shard.Schema)})
	})
	return op.saveTables(ctx, to)
}

// renameSchema changes no shard, since their schemas are named from numbers.
func (op *operation) renameSchema(ctx context.Context, cmd script.RenameSchema) error {
	if ddl.IsHiddenSchema(cmd.From) || ddl.IsHiddenSchema(cmd.To) {
		return refusef("hidden_schema", "names that start with shardhelm are kept for Shardhelm's own schemas.")
	}
	// Tables that are still being distributed must be claimed too.
	tables, err := topology.LoadTables(ctx, op.q)
	if err != nil {
		return fmt.Errorf("read the distributed tables: %w", err)
	}
	for _, t := range tables {
		if t.Name.Schema == cmd.From {
			op.out.exclusive = append(op.out.exclusive, jobs.TableClaim(t.Name))
		}
	}
	if err := op.runOnCoordinator(ctx); err != nil {
		return err
	}
	if err := op.q.RenameSchema(ctx, queries.RenameSchemaParams{OldName: cmd.From, NewName: cmd.To}); err != nil {
		return fmt.Errorf("record the new name of schema %s: %w", cmd.From, err)
	}
	return op.reload(ctx)
}
