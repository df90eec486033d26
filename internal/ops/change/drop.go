package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// splitManaged separates the names of distributed and reference tables, and of their indexes, from all other names.
func (op *operation) splitManaged(names []sqltext.Name) (managed []relation, local []sqltext.Name) {
	for _, name := range names {
		if r := op.names[name]; r.managed() {
			managed = append(managed, r)
		} else {
			local = append(local, name)
		}
	}
	return managed, local
}

func (op *operation) drop(ctx context.Context, cmd script.Drop) error {
	if !cmd.Index {
		op.warnOfLoss("drops", cmd.Names)
	}
	switch managed, local := op.splitManaged(cmd.Names); {
	case len(managed) == 0 && cmd.Concurrent:
		op.runStandalone(op.String())
		return nil
	case len(managed) == 0:
		return op.runOnCoordinator(ctx)
	case cmd.Index:
		return op.dropIndexes(ctx, cmd, managed, local)
	default:
		return op.dropTables(ctx, managed)
	}
}

func (op *operation) dropTables(ctx context.Context, managed []relation) error {
	var templates []sqltext.Name
	for _, r := range managed {
		templates = append(templates, templateName(r))
		if err := op.markChanged(ctx, r.table); err != nil {
			return err
		}
	}
	if _, err := op.onTemplates(ctx, generatedSQL(ddl.Table.DropAll(templates, false, op.Cascade))); err != nil {
		return err
	}
	op.out.locksPerRoute = locksToDropRoute
	var old, schemas []string
	for _, t := range slices.Backward(op.out.tables) {
		if err := op.lockGroupSchemas(ctx, t); err != nil {
			return err
		}
		op.onShards(t, func(index int) []string { return ddl.DropShard(t, index) })
		if err := topology.ForgetTable(ctx, op.q, t); err != nil {
			return fmt.Errorf("remove %s from the metadata: %w", t.Name, err)
		}
		if t.HasOld() {
			// The table kept from before cutover may use the router's sequences, and no metadata would refer to it afterwards.
			old = append(old, ddl.Cascade(ddl.Table.DropIfExists(t.Old)))
			schemas = append(schemas, ddl.DropSchemaIfEmpty(t.Old.Schema))
		}
		schemas = append(schemas, ddl.DropRouteSchemas(t)...)
	}
	if err := op.onRouters(ctx, slices.Concat(old, []string{op.String()}, schemas)...); err != nil {
		return err
	}
	return op.reload(ctx)
}

func (op *operation) dropSchemas(ctx context.Context, cmd script.DropSchemas) error {
	var inside []sqltext.Name
	for _, t := range op.tables {
		if slices.Contains(cmd.Names, t.Name.Schema) && t.ParentID == 0 {
			inside = append(inside, t.Name)
		}
	}
	switch {
	case slices.ContainsFunc(cmd.Names, ddl.IsHiddenSchema):
		return refusef("hidden_schema", "a script cannot drop Shardhelm's own schemas.")
	case len(inside) > 0:
		return verdict.Problemf("router_alone", "this would drop %s without the shards. Drop the tables first.", ddl.JoinNames(inside)).
			WithFix(joinStatements(ddl.Table.DropAll(inside, false, op.Cascade), op.String())).Err()
	case op.Cascade:
		op.warn(HazardDataLoss, "drops schema %s, with all that is in it.", sqltext.Idents(cmd.Names))
	}
	return op.runOnCoordinator(ctx)
}
