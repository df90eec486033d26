package change

import (
	"context"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// alterTemplates runs SQL on the templates of the tables marked as changed, and returns their definitions from before and after.
func (op *operation) alterTemplates(ctx context.Context, text script.Text) (before, after ddl.Family, err error) {
	if before, err = op.readTemplates(ctx, op.out.tables); err != nil {
		return nil, nil, err
	}
	if _, err = op.onTemplates(ctx, text); err != nil {
		return nil, nil, err
	}
	after, err = op.readTemplates(ctx, op.out.tables)
	return before, after, err
}

func (op *operation) createIndex(ctx context.Context, cmd script.CreateIndex) error {
	target := op.names[cmd.Table]
	if cmd.Concurrent {
		op.runStandalone()
	}
	if !target.managed() {
		if !cmd.Concurrent {
			return op.runOnCoordinator(ctx)
		}
		op.runStandalone(op.String())
		return op.recordLocalIndexes(ctx, target.name, cmd.Name)
	}
	table := target.table
	if taken, err := op.indexNameTaken(ctx, cmd, table); err != nil || taken {
		return err
	}
	if cmd.Concurrent && table.Partitioned {
		return refusef("unsupported", "PostgreSQL cannot create an index on partitioned table %s concurrently. "+
			"Create it concurrently on each partition, and then on the table, which adopts them.", table.Name)
	}
	if err := op.markChanged(ctx, table); err != nil {
		return err
	}
	before, after, err := op.alterTemplates(ctx, cmd.Blocking(op.forTemplates(table)))
	if err == nil {
		after, err = op.widenAdded(ctx, before, after)
	}
	if err != nil {
		return err
	}
	added := additionsBetween(before, after, nil)
	if err := op.checkAdditions(ctx, added, ""); err != nil {
		return err
	}
	if err := op.syncSharedObjects(ctx, op.out.tables); err != nil {
		return err
	}
	op.out.scans = true
	if cmd.Concurrent {
		op.buildConcurrently(before, after, added.indexes[0].index)
		return nil
	}
	op.addIndexes(added)
	op.warnOfIndexes(added, func(ddl.Member, catalog.Index) string { return joinStatements(cmd.Concurrently()) })
	if table.Reference() {
		return op.onRouters(ctx, ddl.CreateIndex(table.Name, added.indexes[0].index))
	}
	return op.changeRouters(ctx, before, after)
}

// indexNameTaken reports whether the index's name is in use. It looks in the router's schema too, since the template's schema lacks the
// application's other relations.
func (op *operation) indexNameTaken(ctx context.Context, cmd script.CreateIndex, table topology.Table) (bool, error) {
	if cmd.Name == "" {
		return false, nil
	}
	existing, err := op.resolve(ctx, table.Name.Sibling(cmd.Name))
	switch {
	case err != nil || !existing.exists():
		return false, err
	case cmd.IfNotExists:
		op.out.note = existing.name.String() + " exists already, so nothing is built."
		// An earlier statement that a rehearsal left out may drop it.
		op.out.txnKind = max(op.out.txnKind, preparedTxn)
		// PostgreSQL checks the definition even when the index exists.
		if err := op.exec(ctx, "SAVEPOINT checked"); err != nil {
			return true, err
		}
		if err := op.send(ctx, cmd.Blocking(op.forTemplates(table))); err != nil {
			return true, err
		}
		return true, op.exec(ctx, "ROLLBACK TO checked", "RELEASE checked")
	case existing.managed() || op.skipped == skippedAnything:
		return false, nil
	}
	return true, rejectedf(pgerrcode.DuplicateTable, "relation %s already exists", existing.name)
}

// buildConcurrently builds on the placements first. The template and the router get the index once all have it.
func (op *operation) buildConcurrently(before, after ddl.Family, index catalog.Index) {
	table := after[0].Table
	op.out.lock = lockwait.ShareUpdateExclusive
	op.onShards(table, func(shard int) []string {
		return []string{ddl.CreateIndexConcurrently(ddl.Shard(table, shard), index)}
	})
	standalone := &op.out.standalone
	standalone.build, standalone.leftovers = &index, []leftover{{TableID: table.ID, Index: index.Name}}
	standalone.onCommit = []string{ddl.CreateIndex(ddl.Template(table), index)}
	if !table.Reference() {
		_, mirror := remirror(before, after, nil, false)
		standalone.onCommit = append(standalone.onCommit, mirror...)
	}
}

func (op *operation) dropIndexes(ctx context.Context, cmd script.Drop, managed []relation, local []sqltext.Name) error {
	if cmd.Concurrent && (len(cmd.Names) > 1 || op.Cascade || managed[0].table.Partitioned) {
		return refusef(CodeRejected, "DROP INDEX CONCURRENTLY takes one index, of a table that is not partitioned, and no CASCADE.")
	}
	if cmd.Concurrent {
		op.runStandalone()
	}
	var templates []sqltext.Name
	for _, r := range managed {
		templates = append(templates, templateName(r))
		if r.table.Reference() {
			local = append(local, r.name)
		}
		if err := op.markChanged(ctx, r.table); err != nil {
			return err
		}
	}
	statement := ddl.Index.DropAll(templates, false, op.Cascade)
	before, after, err := op.alterTemplates(ctx, generatedSQL(statement))
	if err != nil {
		return err
	}
	before, after = before.Sharded(), after.Sharded()
	if r := managed[0]; cmd.Concurrent {
		// The template loses the index first. The placements' indexes are then leftovers, which even a canceled job drops.
		mirror, _ := remirror(before, after, nil, false)
		op.out.lock, op.out.standalone.onCommit = lockwait.ShareUpdateExclusive, append([]string{statement}, mirror...)
		op.out.standalone.leftovers = []leftover{{TableID: r.table.ID, Index: r.name.Name}}
		op.out.note = "Once the coordinator has dropped it, each placement does, concurrently."
		return nil
	}
	for _, r := range managed {
		op.onShards(r.table, func(index int) []string {
			return []string{ddl.Index.DropAll([]sqltext.Name{ddl.Shard(r.table, index).Sibling(r.name.Name)}, true, op.Cascade)}
		})
	}
	if len(local) == 0 {
		return op.changeRouters(ctx, before, after)
	}
	return op.changeRouters(ctx, before, after, ddl.Index.DropAll(local, cmd.IfExists, op.Cascade))
}

// alterIndex runs ALTER INDEX on the template and the shards. It leaves the mirror's options alone, since a partitioned index has none.
func (op *operation) alterIndex(ctx context.Context, cmd script.AlterTable, target relation) error {
	if !slices.ContainsFunc(cmd.Actions, reachesTemplate) {
		op.out.place, op.out.note = Nowhere, "An index always has its table's owner."
		return nil
	}
	if err := op.markChanged(ctx, target.table); err != nil {
		return err
	}
	before, after, err := op.alterTemplates(ctx, cmd.RenderActions(reachesTemplate, op.forTemplates(target.table)))
	if err != nil {
		return err
	}
	op.onShards(target.table, func(index int) []string { return []string{cmd.RenderActions(reachesTemplate, op.forShard(index)).SQL} })
	if target.table.Reference() {
		return op.onReferenceTable(ctx)
	}
	return op.changeRouters(ctx, before, after)
}

// forShard returns the substitution that points a statement at the shards with one index. All its relations must be managed.
func (op *operation) forShard(index int) script.Substitution {
	return script.Substitution{Relation: func(name sqltext.Name) sqltext.Name {
		r := op.names[name]
		return ddl.Shard(r.table, index).Sibling(r.name.Name)
	}}
}
