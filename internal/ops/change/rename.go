package change

import (
	"context"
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
		return op.define(ctx)
	}
	table := target.table
	if err := op.touch(ctx, table); err != nil {
		return err
	}
	before, err := op.read(ctx, topology.Tables{table})
	if err != nil {
		return err
	}
	if cmd.Part == script.Constraint && table.Reference() && !before[0].hasConstraint(cmd.From) {
		return op.onOwnTable(ctx)
	}
	if _, err := op.onTemplates(ctx, op.Render(op.forTemplates(table))); err != nil {
		return err
	}
	def, from, to := before[0], sqltext.Ident(cmd.From), sqltext.Ident(cmd.To)
	onRouter, action := true, "RENAME TO "+to
	switch {
	case cmd.Part == script.Column:
		if err := op.checkReserved(ctx, table, cmd.To); err != nil {
			return err
		}
		action, onRouter = "RENAME COLUMN "+from+" TO "+to, !target.index
	case cmd.Part == script.Constraint:
		op.freeNames(table, cmd.To)
		action, onRouter = "RENAME CONSTRAINT "+from+" TO "+to, def.mirrored(cmd.From) || def.namesNotNull(cmd.From)
	case target.index:
		onRouter = def.mirrored(target.name.Name)
	}
	verb := "ALTER TABLE "
	if target.index && cmd.Part == script.Whole {
		verb = "ALTER INDEX "
	}
	op.onShards(table, func(index int) []string {
		return []string{verb + ddl.Shard(table, index).Sibling(target.name.Name).String() + " " + action}
	})
	if onRouter {
		if err := op.onRouters(ctx, verb+target.name.String()+" "+action); err != nil {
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
		return op.record(ctx, renamed...)
	case cmd.Part == script.Whole:
		if err := op.onRouters(ctx, ddl.RenameRoutes(table, cmd.To)...); err != nil {
			return err
		}
		table.Name.Name = cmd.To
		return op.record(ctx, table)
	}
	return nil
}

// record saves the names and keys of tables.
func (op *operation) record(ctx context.Context, tables ...topology.Table) error {
	for _, t := range tables {
		op.out.exclusive = append(op.out.exclusive, jobs.TableClaim(t.Name))
		if err := op.q.UpdateTable(ctx, queries.UpdateTableParams{ID: t.ID, SchemaID: t.SchemaID, Name: t.Name.Name, KeyColumn: t.Key}); err != nil {
			return err
		}
	}
	return op.reload(ctx)
}

// named returns a table under another name, whose schema then has a number and a place for templates.
func (op *operation) named(ctx context.Context, t topology.Table, name sqltext.Name) (topology.Table, error) {
	if ddl.IsHiddenSchema(name.Schema) {
		return t, refusef("hidden_schema", "%s is one of Shardhelm's own schemas.", name.Schema)
	}
	id, err := op.q.NumberSchema(ctx, name.Schema)
	if err != nil {
		return t, err
	}
	t.Name, t.SchemaID = name, id
	return t, op.exec(ctx, ddl.CreateSchema(ddl.TemplateSchema(id)))
}

func (op *operation) setSchema(ctx context.Context, cmd script.SetSchema) error {
	target := op.names[cmd.Table]
	if !target.managed() || target.index {
		return op.define(ctx)
	}
	from := target.table
	if err := op.touch(ctx, from); err != nil || from.Name.Schema == cmd.Schema {
		return err
	}
	to, err := op.named(ctx, from, sqltext.Name{Schema: cmd.Schema, Name: from.Name.Name})
	if err != nil {
		return err
	}
	move := func(table sqltext.Name, schema string) []string {
		return ddl.Alter(table, false, "SET SCHEMA "+sqltext.Ident(schema))
	}
	if _, err := op.onTemplates(ctx, own(move(ddl.Template(from), ddl.Template(to).Schema)[0])); err != nil {
		return err
	}
	if err := op.takeGroupTurn(ctx, from); err != nil {
		return err
	}
	op.out.locksPerRoute, op.out.locksPerShard = locksToDropRoute, op.out.locksPerShard+2
	if err := op.onRouters(ctx, append(move(from.Name, cmd.Schema), ddl.MoveRoutes(from, to)...)...); err != nil {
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
		statements := move(shard, ddl.Shard(to, index).Schema)
		if from.Reference() {
			return statements
		}
		return slices.Concat(ddl.OpenShardSchema(to, index, op.cluster.LinkRole(placements[index])), statements, []string{ddl.DropSchemaIfEmpty(shard.Schema)})
	})
	return op.record(ctx, to)
}

// renameSchema changes no shard, since their schemas are named from numbers.
func (op *operation) renameSchema(ctx context.Context, cmd script.RenameSchema) error {
	if ddl.IsHiddenSchema(cmd.From) || ddl.IsHiddenSchema(cmd.To) {
		return refusef("hidden_schema", "names that start with shardhelm are kept for Shardhelm's own schemas.")
	}
	// Those still on their way count too.
	tables, err := topology.LoadTables(ctx, op.q)
	if err != nil {
		return err
	}
	for _, t := range tables {
		if t.Name.Schema == cmd.From {
			op.out.exclusive = append(op.out.exclusive, jobs.TableClaim(t.Name))
		}
	}
	if err := op.define(ctx); err != nil {
		return err
	}
	if err := op.q.RenameSchema(ctx, queries.RenameSchemaParams{OldName: cmd.From, NewName: cmd.To}); err != nil {
		return err
	}
	return op.reload(ctx)
}
