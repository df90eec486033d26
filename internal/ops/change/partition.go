package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

func (op *operation) createTable(ctx context.Context, cmd script.CreateTable) error {
	target := op.names[cmd.Table]
	parents, _ := op.splitManaged(cmd.Parents)
	switch {
	case cmd.IfNotExists && (target.managed() || len(op.References) > 0 && (op.locals.exists(target) || op.created[target.oid])):
		op.out.place, op.out.note = Nowhere, target.name.String()+" exists already."
		return nil
	case len(parents) == 0:
		op.noteCreation(cmd.Table)
		if adapted, err := op.adaptForeignKeys(ctx); adapted || err != nil {
			return err
		}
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
	table.ParentID = parent.ID
	def, err := op.addTable(ctx, table, replaced)
	if err != nil {
		return err
	}
	if op.attachShards(parent, def); op.rehearsal {
		return nil
	}
	return op.attachRouter(ctx, parent, def)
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
