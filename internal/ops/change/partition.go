package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

func (op *operation) createTable(ctx context.Context, cmd script.CreateTable) error {
	target := op.names[cmd.Table]
	parents, _ := op.splitManaged(cmd.Parents)
	switch {
	case cmd.IfNotExists && target.managed():
		op.out.place, op.out.note = Nowhere, target.name.String()+" exists already."
		return nil
	case len(parents) == 0:
		op.noteCreation(cmd.Table)
		return op.runOnCoordinator(ctx)
	case !cmd.Partition || parents[0].table.Reference() || op.Temporary != "":
		return refusef("inheritance", "%s is on the workers, and cannot share a hierarchy with local table %s.", parents[0].name, target.name)
	}
	parent := parents[0].table
	if err := op.checkReferences(parent); err != nil {
		return err
	}
	if err := op.markParentChanged(ctx, parent); err != nil {
		return err
	}
	table, err := op.withName(ctx, parent, target.name)
	if err != nil {
		return err
	}
	if _, err := op.onTemplates(ctx, op.Render(op.forTemplates(table))); err != nil {
		return err
	}
	return op.addPartition(ctx, parent, table, nil)
}

// markParentChanged is markChanged for a partitioned table without the partitions that it already has.
func (op *operation) markParentChanged(ctx context.Context, parent topology.Table) error {
	err := op.markChanged(ctx, parent)
	op.out.tables, op.out.locksPerShard = op.out.tables[:1], 1
	return err
}

// addPartition gives a new partition, which so far has only its template, a router and shards.
// The router takes the place of a local table, if there was one.
func (op *operation) addPartition(ctx context.Context, parent, table topology.Table, replaced *catalog.Table) error {
	def, err := op.registerPartition(ctx, parent, table)
	if err != nil {
		return err
	}
	table = def.Table
	added := additionsBetween(nil, ddl.Family{def}, nil)
	if err := op.checkAdditions(ctx, added, ""); err != nil {
		return err
	}
	if err := op.syncSharedObjects(ctx, topology.Tables{table}); err != nil {
		return err
	}
	if err := op.lockGroupSchemas(ctx, table); err != nil {
		return err
	}
	placements := op.placements(table)
	// A new shard is a table of its own until it is attached, so it needs its own hash check.
	op.onShards(table, func(index int) []string {
		return slices.Concat(ddl.CreateShard(table, def.Def, index, op.cluster.LinkRole(placements[index])),
			[]string{ddl.AddHashCheck(table, index)}, ddl.AddConstraintsAndIndexes(ddl.Shard(table, index), def.Def))
	})
	op.addForeignKeys(table, added.foreignKeys)
	op.attachShards(parent, def)
	op.out.locksPerRoute = locksToDropRoute

	if op.rehearsal {
		return op.onRouters(ctx)
	}
	if err := op.createRouter(ctx, def, replaced); err != nil {
		return err
	}
	if err := op.activate(ctx, table, table.Name); err != nil {
		return err
	}
	if err := op.exec(ctx, ddl.SyncRouteOwners(table.Name)); err != nil {
		return err
	}
	return op.attachRouter(ctx, parent, def)
}

// registerPartition adds a partition to the metadata. Until the partition has a router, its template is recorded in the router's place.
func (op *operation) registerPartition(ctx context.Context, parent, table topology.Table) (ddl.Member, error) {
	def, err := catalog.WithStandardSettings(ctx, op.q, func() (catalog.Table, error) { return catalog.ReadNamed(ctx, op.q, ddl.Template(table)) })
	if err != nil {
		return ddl.Member{}, fmt.Errorf("read the template of %s: %w", table.Name, err)
	}
	if !def.Logged {
		return ddl.Member{}, refusef("unsupported", "%s cannot be unlogged, since a crash would empty only some of its shards.", table.Name)
	}
	table.ParentID, table.Partitioned, table.Old = parent.ID, def.Kind == catalog.Partitioned, sqltext.Name{}
	table.ID, err = op.q.InsertTable(ctx, queries.InsertTableParams{
		SchemaID: table.SchemaID, Name: table.Name.Name, GroupID: table.GroupID, KeyColumn: table.Key,
		JobID: parent.JobID, ParentID: parent.ID, Partitioned: table.Partitioned,
	})
	if err != nil {
		return ddl.Member{}, fmt.Errorf("record partition %s: %w", table.Name, err)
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

// createRouter creates a new partition's router, without the unique mirrors, which attachRouter adds.
func (op *operation) createRouter(ctx context.Context, def ddl.Member, replaced *catalog.Table) error {
	name := def.Name
	if replaced != nil {
		if err := op.exec(ctx, ddl.Table.Drop(name)); err != nil {
			return err
		}
	}
	if err := op.asScriptRole(ctx, func() error { return op.exec(ctx, ddl.CreateRouter(name, def.Table, def.Def)...) }); err != nil {
		return err
	}
	mirrors := slices.DeleteFunc(def.Mirrors(), func(m ddl.Mirror) bool { return m.Unique })
	statements := append(ddl.CreateRoutes(name, def.Table, op.placements(def.Table)), ddl.AddMirrors(mirrors)...)
	if err := op.exec(ctx, statements...); err != nil || replaced == nil {
		return err
	}
	if err := op.exec(ctx, ddl.Table.SetOwner(name, replaced.Owner)); err != nil {
		return err
	}
	router, err := catalog.WithStandardSettings(ctx, op.q, func() (catalog.Table, error) { return catalog.ReadNamed(ctx, op.q, name) })
	if err != nil {
		return fmt.Errorf("read the router of %s: %w", name, err)
	}
	grants := ddl.Regrant(name, replaced.Owner,
		ddl.Privileges{Explicit: router.HasGrants, Grants: router.Grants}, ddl.Privileges{Explicit: replaced.HasGrants, Grants: replaced.Grants})
	return op.exec(ctx, slices.Concat(grants, ddl.Triggers(name, *replaced), ddl.Comments(name, *replaced))...)
}

func (op *operation) attachShards(parent topology.Table, partition ddl.Member) {
	op.onShards(parent, func(index int) []string {
		return []string{ddl.Attach(ddl.Shard(parent, index), ddl.Shard(partition.Table, index), partition.Def)}
	})
}

// attachRouter attaches a partition's router. The unique mirrors of the partition and its ancestors are dropped meanwhile, since
// PostgreSQL would try to extend them to the foreign partitions.
func (op *operation) attachRouter(ctx context.Context, parent topology.Table, partition ddl.Member) error {
	line, err := op.readTemplates(ctx, append(op.withAncestors(parent), partition.Table))
	if err != nil {
		return err
	}
	drop, add := remirror(line, line, isUnique, false)
	return op.onRouters(ctx, slices.Concat(drop, []string{ddl.Attach(parent.Name, partition.Name, partition.Def)}, add)...)
}

func (op *operation) attachPartition(ctx context.Context, cmd script.AlterTable, parent topology.Table) error {
	partition := op.names[cmd.Actions[0].Other]
	if parent.Reference() || partition.managed() && (partition.table.GroupID != parent.GroupID || partition.table.Key != parent.Key) {
		return refusef("inheritance", "a partition of %s must be an empty local table, or be distributed by the same key and colocated with it.", parent.Name)
	}
	if err := op.markParentChanged(ctx, parent); err != nil {
		return err
	}
	if !partition.managed() {
		return op.attachLocal(ctx, parent, partition)
	}
	if err := op.markChanged(ctx, partition.table); err != nil {
		return err
	}
	tree := op.withPartitions(partition.table)
	before, after, err := op.alterTemplates(ctx, op.Render(op.forTemplates(parent)))
	if err != nil {
		return err
	}
	// The partition gets the parent's indexes that it lacked under the names that the template gave them.
	before, after = before[1:], after[1:]
	added := additionsBetween(before, after, nil)
	op.addIndexes(added)
	op.attachShards(parent, after[0])
	op.out.scans = true
	if err := op.changeRouters(ctx, before, after); err != nil {
		return err
	}
	if err := op.setParent(ctx, tree[0], parent.ID); err != nil {
		return err
	}
	if err := op.attachRouter(ctx, parent, after[0]); err != nil {
		return err
	}
	// The parent's triggers and foreign keys now apply to the partition too, and may conflict with its own.
	attached, _ := op.tables.Find(partition.name)
	return op.checkEnabledTriggers(ctx, attached)
}

func (op *operation) detachPartition(ctx context.Context, cmd script.AlterTable, parent topology.Table) error {
	action := cmd.Actions[0]
	partition := op.names[action.Other]
	detach := ddl.Detach(parent.Name, partition.name)
	if action.Concurrent || parent.Reference() {
		return verdict.Problemf("unsupported", "only a distributed table's partition can be detached, and not concurrently: "+
			"that cannot commit on all shards at once.").WithFix(joinStatements(detach)).Err()
	}
	if err := op.markParentChanged(ctx, parent); err != nil {
		return err
	}
	var before ddl.Family
	var err error
	if partition.sharded() {
		if before, err = op.readTemplates(ctx, op.withPartitions(partition.table)); err != nil {
			return err
		}
	}
	if _, err := op.onTemplates(ctx, op.Render(op.forTemplates(parent))); err != nil {
		return err
	}
	op.onShards(parent, func(index int) []string {
		return []string{ddl.Detach(ddl.Shard(parent, index), ddl.Shard(partition.table, index))}
	})
	if before.InheritsIdentity() {
		err = op.changeRoutersWithoutRoutes(ctx, before, before, detach)
	} else {
		err = op.onRouters(ctx, detach)
	}
	if err != nil {
		return err
	}
	if err := op.dropInheritedTriggers(ctx, partition.table); err != nil {
		return err
	}
	return op.setParent(ctx, partition.table, 0)
}

func (op *operation) setParent(ctx context.Context, t topology.Table, parent int32) error {
	if err := op.q.SetTableParent(ctx, queries.SetTableParentParams{ID: t.ID, ParentID: parent}); err != nil {
		return fmt.Errorf("record the parent of %s: %w", t.Name, err)
	}
	return op.reload(ctx)
}
