package change

import (
	"context"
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
	parents, _ := op.sort(cmd.Parents)
	switch {
	case cmd.IfNotExists && target.managed():
		op.out.place, op.out.note = Nowhere, target.name.String()+" exists already."
		return nil
	case len(parents) == 0:
		op.noteCreation(cmd.Table)
		return op.define(ctx)
	case !cmd.Partition || parents[0].table.Reference() || op.Temporary != "":
		return refusef("inheritance", "%s is on the workers, and cannot share a hierarchy with local table %s.", parents[0].name, target.name)
	}
	parent := parents[0].table
	if err := op.screenReferences(parent); err != nil {
		return err
	}
	if err := op.touchParent(ctx, parent); err != nil {
		return err
	}
	table, err := op.named(ctx, parent, target.name)
	if err != nil {
		return err
	}
	if _, err := op.onTemplates(ctx, op.Render(op.forTemplates(table))); err != nil {
		return err
	}
	return op.addPartition(ctx, parent, table, nil)
}

// touchParent touches a partitioned table but not the partitions that it has already.
func (op *operation) touchParent(ctx context.Context, parent topology.Table) error {
	err := op.touch(ctx, parent)
	op.out.tables, op.out.locksPerShard = op.out.tables[:1], 1
	return err
}

// addPartition gives a new partition, which so far has only its template, a router and shards.
// The router takes the place of a local table, if there was one.
func (op *operation) addPartition(ctx context.Context, parent, table topology.Table, replaced *catalog.Table) error {
	def, err := op.enlist(ctx, parent, table)
	if err != nil {
		return err
	}
	table = def.table
	added := additionsBetween(nil, family{def}, neverRebuilt)
	if err := op.checkAdditions(ctx, added, ""); err != nil {
		return err
	}
	if err := op.share(ctx, topology.Tables{table}); err != nil {
		return err
	}
	if err := op.takeGroupTurn(ctx, table); err != nil {
		return err
	}
	placements := op.placements(table)
	// Standing alone until it is attached, a shard needs a hash check of its own.
	op.onShards(table, func(index int) []string {
		return slices.Concat(ddl.CreateShard(table, def.Table, index, op.cluster.LinkRole(placements[index])),
			[]string{ddl.AddHashCheck(table, index)}, ddl.AddConstraintsAndIndexes(ddl.Shard(table, index), def.Table))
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

// enlist adds a partition to the metadata. Until it has a router, its template stands in.
func (op *operation) enlist(ctx context.Context, parent, table topology.Table) (definition, error) {
	def, err := catalog.WithStandardSettings(ctx, op.q, func() (catalog.Table, error) { return catalog.ReadNamed(ctx, op.q, ddl.Template(table)) })
	if err != nil {
		return definition{}, err
	}
	if !def.Logged {
		return definition{}, refusef("unsupported", "%s cannot be unlogged, since a crash would empty only some of its shards.", table.Name)
	}
	table.ParentID, table.Partitioned, table.Old = parent.ID, def.Kind == catalog.Partitioned, sqltext.Name{}
	table.ID, err = op.q.InsertTable(ctx, queries.InsertTableParams{
		SchemaID: table.SchemaID, Name: table.Name.Name, GroupID: table.GroupID, KeyColumn: table.Key,
		JobID: parent.JobID, ParentID: parent.ID, Partitioned: table.Partitioned,
	})
	if err != nil {
		return definition{}, err
	}
	op.out.tables = append(op.out.tables, table)
	return definition{table, def}, op.activate(ctx, table, def.Name)
}

func (op *operation) activate(ctx context.Context, table topology.Table, router sqltext.Name) error {
	if err := op.q.ActivateTable(ctx, queries.ActivateTableParams{ID: table.ID, Router: router.String()}); err != nil {
		return err
	}
	return op.reload(ctx)
}

// createRouter leaves out the unique mirrors, which attachRouter adds.
func (op *operation) createRouter(ctx context.Context, def definition, replaced *catalog.Table) error {
	name := def.table.Name
	if replaced != nil {
		if err := op.exec(ctx, "DROP TABLE "+name.String()); err != nil {
			return err
		}
	}
	if err := op.asScript(ctx, func() error { return op.exec(ctx, ddl.CreateRouter(name, def.table, def.Table)...) }); err != nil {
		return err
	}
	mirrors := slices.DeleteFunc(def.mirrors(), func(m ddl.Mirror) bool { return m.Unique })
	statements := append(ddl.CreateRoutes(name, def.table, op.placements(def.table)), ddl.AddMirrors(mirrors)...)
	if err := op.exec(ctx, statements...); err != nil || replaced == nil {
		return err
	}
	if err := op.exec(ctx, ddl.Alter(name, false, "OWNER TO "+sqltext.Ident(replaced.Owner))...); err != nil {
		return err
	}
	router, err := catalog.WithStandardSettings(ctx, op.q, func() (catalog.Table, error) { return catalog.ReadNamed(ctx, op.q, name) })
	if err != nil {
		return err
	}
	grants := ddl.Regrant(name, replaced.Owner,
		ddl.Privileges{Explicit: router.HasGrants, Grants: router.Grants}, ddl.Privileges{Explicit: replaced.HasGrants, Grants: replaced.Grants})
	return op.exec(ctx, slices.Concat(grants, ddl.Triggers(name, *replaced), ddl.Comments(name, *replaced))...)
}

func (op *operation) attachShards(parent topology.Table, partition definition) {
	op.onShards(parent, func(index int) []string {
		return []string{ddl.Attach(ddl.Shard(parent, index), ddl.Shard(partition.table, index), partition.Table)}
	})
}

// attachRouter lets the unique mirrors above a partition step aside, since PostgreSQL would extend them to its foreign partitions.
func (op *operation) attachRouter(ctx context.Context, parent topology.Table, partition definition) error {
	line, err := op.read(ctx, append(op.lineage(parent), partition.table))
	if err != nil {
		return err
	}
	drop, add := remirror(line, line, isUnique, false)
	return op.onRouters(ctx, slices.Concat(drop, []string{ddl.Attach(parent.Name, partition.table.Name, partition.Table)}, add)...)
}

func (op *operation) attachPartition(ctx context.Context, cmd script.AlterTable, parent topology.Table) error {
	partition := op.names[cmd.Actions[0].Other]
	if parent.Reference() || partition.managed() && (partition.table.GroupID != parent.GroupID || partition.table.Key != parent.Key) {
		return refusef("inheritance", "a partition of %s must be an empty local table, or be distributed by the same key and colocated with it.", parent.Name)
	}
	if err := op.touchParent(ctx, parent); err != nil {
		return err
	}
	if !partition.managed() {
		return op.attachLocal(ctx, parent, partition)
	}
	if err := op.touch(ctx, partition.table); err != nil {
		return err
	}
	tree := op.tree(partition.table)
	before, after, err := op.reshape(ctx, op.Render(op.forTemplates(parent)))
	if err != nil {
		return err
	}
	// The partition gets the parent's indexes that it lacked under the names that the template gave them.
	before, after = before[1:], after[1:]
	added := additionsBetween(before, after, neverRebuilt)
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
	// The parent's triggers and foreign keys now meet the partition's.
	attached, _ := op.tables.Find(partition.name)
	return op.screenEnabled(ctx, attached)
}

func (op *operation) detachPartition(ctx context.Context, cmd script.AlterTable, parent topology.Table) error {
	action := cmd.Actions[0]
	partition := op.names[action.Other]
	detach := func(parent, partition sqltext.Name) []string {
		return ddl.Alter(parent, false, "DETACH PARTITION "+partition.String())
	}
	if action.Concurrent || parent.Reference() {
		return verdict.Problemf("unsupported", "only a distributed table's partition can be detached, and not concurrently: "+
			"that cannot commit on all shards at once.").WithFix(lines(detach(parent.Name, partition.name)...)).Err()
	}
	if err := op.touchParent(ctx, parent); err != nil {
		return err
	}
	var before family
	if partition.sharded() {
		var err error
		if before, err = op.read(ctx, op.tree(partition.table)); err != nil {
			return err
		}
	}
	if _, err := op.onTemplates(ctx, op.Render(op.forTemplates(parent))); err != nil {
		return err
	}
	op.onShards(parent, func(index int) []string {
		return detach(ddl.Shard(parent, index), ddl.Shard(partition.table, index))
	})
	if err := op.detachRouter(ctx, before, detach(parent.Name, partition.name)); err != nil {
		return err
	}
	if err := op.dropClones(ctx, partition.table); err != nil {
		return err
	}
	return op.setParent(ctx, partition.table, 0)
}

func (op *operation) detachRouter(ctx context.Context, partition family, detach []string) error {
	if !partition.inheritsIdentity() {
		return op.onRouters(ctx, detach...)
	}
	return op.changeBareRouters(ctx, partition, partition, detach...)
}

func (op *operation) setParent(ctx context.Context, t topology.Table, parent int32) error {
	if err := op.q.SetTableParent(ctx, queries.SetTableParentParams{ID: t.ID, ParentID: parent}); err != nil {
		return err
	}
	return op.reload(ctx)
}
