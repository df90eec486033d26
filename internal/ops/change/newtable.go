package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/queries"
)

// addTable gives a table that so far has only its template a router and shards. The router takes the place of a local table, if
// there was one. A partition is not attached yet.
func (op *operation) addTable(ctx context.Context, table topology.Table, replaced *catalog.Table) (ddl.Member, error) {
	def, err := op.register(ctx, table)
	if err != nil {
		return def, err
	}
	table = def.Table
	added := additionsBetween(nil, ddl.Family{def}, nil)
	if err := op.checkAdditions(ctx, added, ""); err != nil {
		return def, err
	}
	if err := op.syncSharedObjects(ctx, topology.Tables{table}); err != nil {
		return def, err
	}
	if err := op.lockGroupSchemas(ctx, table); err != nil {
		return def, err
	}
	placements := op.placements(table)
	// A partition's shard is a table of its own until it is attached, so it too needs a hash check.
	op.onShards(table, func(index int) []string {
		return slices.Concat(ddl.CreateShard(table, def.Def, index, op.cluster.LinkRole(placements[index])),
			[]string{ddl.AddHashCheck(table, index)}, ddl.AddConstraintsAndIndexes(ddl.Shard(table, index), def.Def))
	})
	op.addForeignKeys(table, added.foreignKeys)
	op.out.locksPerRoute = locksToDropRoute

	if op.rehearsal {
		return def, op.onRouters(ctx)
	}
	if err := op.createRouter(ctx, def, replaced); err != nil {
		return def, err
	}
	if err := op.activate(ctx, table, table.Name); err != nil {
		return def, err
	}
	return def, op.exec(ctx, ddl.SyncRouteOwners(table.Name))
}

// register adds a table to the metadata. Until the table has a router, its template is recorded in the router's place.
func (op *operation) register(ctx context.Context, table topology.Table) (ddl.Member, error) {
	def, err := catalog.WithStandardSettings(ctx, op.q, func() (catalog.Table, error) { return catalog.ReadNamed(ctx, op.q, ddl.Template(table)) })
	if err != nil {
		return ddl.Member{}, fmt.Errorf("read the template of %s: %w", table.Name, err)
	}
	if !def.Logged {
		return ddl.Member{}, refusef("unsupported", "%s cannot be unlogged, since a crash would empty only some of its shards.", table.Name)
	}
	table.Partitioned, table.Old = def.Kind == catalog.Partitioned, sqltext.Name{}
	table.ID, err = op.q.InsertTable(ctx, queries.InsertTableParams{
		SchemaID: table.SchemaID, Name: table.Name.Name, GroupID: table.GroupID, KeyColumn: table.Key,
		JobID: table.JobID, ParentID: table.ParentID, Partitioned: table.Partitioned,
	})
	if err != nil {
		return ddl.Member{}, fmt.Errorf("record table %s: %w", table.Name, err)
	}
	op.out.tables = append(op.out.tables, table)
	return ddl.Member{Table: table, Def: def}, op.activate(ctx, table, def.Name)
}

func (op *operation) activate(ctx context.Context, table topology.Table, router sqltext.Name) error {
	if err := op.q.ActivateTable(ctx, queries.ActivateTableParams{ID: table.ID, Router: router.String()}); err != nil {
		return fmt.Errorf("record the router of %s: %w", table.Name, err)
	}
	return op.reload(ctx)
}

// createRouter creates a new table's router. A partition's has no unique mirrors, which attachRouter adds.
func (op *operation) createRouter(ctx context.Context, def ddl.Member, replaced *catalog.Table) error {
	if replaced != nil {
		if err := op.exec(ctx, ddl.RenameReplaced(ddl.Member{Table: def.Table, Def: *replaced})...); err != nil {
			return err
		}
	}
	if err := op.asScriptRole(ctx, func() error { return op.exec(ctx, ddl.CreateRouter(def.Name, def.Table, def.Def)...) }); err != nil {
		return err
	}
	mirrors := slices.DeleteFunc(def.Mirrors(), func(m ddl.Mirror) bool { return m.Unique && def.ParentID != 0 })
	statements := append(ddl.CreateRoutes(def.Name, def.Table, op.placements(def.Table)), ddl.AddMirrors(mirrors)...)
	if err := op.exec(ctx, statements...); err != nil || replaced == nil {
		return err
	}
	return op.succeed(ctx, ddl.Member{Table: def.Table, Def: *replaced})
}

// succeed gives a router the owner, grants, sequences, triggers and comments of the local table whose name it has taken, and drops that.
func (op *operation) succeed(ctx context.Context, local ddl.Member) error {
	name, def := local.Name, local.Def
	if err := op.exec(ctx, ddl.Table.SetOwner(name, def.Owner)); err != nil {
		return err
	}
	router, err := catalog.WithStandardSettings(ctx, op.q, func() (catalog.Table, error) { return catalog.ReadNamed(ctx, op.q, name) })
	if err != nil {
		return fmt.Errorf("read the router of %s: %w", name, err)
	}
	statements := ddl.Regrant(name, def.Owner,
		ddl.Privileges{Explicit: router.HasGrants, Grants: router.Grants}, ddl.Privileges{Explicit: def.HasGrants, Grants: def.Grants})
	for _, sequence := range def.Sequences {
		if !sequence.IsIdentity {
			continue
		}
		handover, err := cutover.ContinueSequence(ctx, op.q, local, sequence)
		if err != nil {
			return fmt.Errorf("read sequence %s: %w", sequence.Qualified(), err)
		}
		statements = append(statements, handover...)
	}
	// All that still depends on the table is foreign keys, which are added again.
	drop := ddl.Cascade(ddl.Table.Drop(ddl.Replaced(local.Table, name.Name, def.OID)))
	return op.exec(ctx, slices.Concat(statements, ddl.ReownSequences(def, name), ddl.Triggers(name, def), ddl.Comments(name, def), []string{drop})...)
}
