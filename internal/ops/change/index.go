package change

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// reshape runs SQL on the templates of the touched tables, and returns their definitions from before and after.
func (op *operation) reshape(ctx context.Context, text script.Text) (before, after ddl.Family, err error) {
	if before, err = op.read(ctx, op.out.tables); err != nil {
		return nil, nil, err
	}
	if _, err = op.onTemplates(ctx, text); err != nil {
		return nil, nil, err
	}
	after, err = op.read(ctx, op.out.tables)
	return before, after, err
}

func (op *operation) createIndex(ctx context.Context, cmd script.CreateIndex) error {
	target := op.names[cmd.Table]
	if cmd.Concurrent {
		op.runAlone()
	}
	if !target.managed() {
		if !cmd.Concurrent {
			return op.define(ctx)
		}
		op.runAlone(op.String())
		return op.watchLocalIndexes(ctx, target.name, cmd.Name)
	}
	table := target.table
	if taken, err := op.indexNameTaken(ctx, cmd, table); err != nil || taken {
		return err
	}
	if cmd.Concurrent && table.Partitioned {
		return refusef("unsupported", "PostgreSQL cannot create an index on partitioned table %s concurrently. "+
			"Create it concurrently on each partition, and then on the table, which adopts them.", table.Name)
	}
	if err := op.touch(ctx, table); err != nil {
		return err
	}
	before, after, err := op.reshape(ctx, cmd.Blocking(op.forTemplates(table)))
	if err != nil {
		return err
	}
	added := additionsBetween(before, after, nil)
	if err := op.checkAdditions(ctx, added, ""); err != nil {
		return err
	}
	if err := op.share(ctx, op.out.tables); err != nil {
		return err
	}
	op.out.scans = true
	if cmd.Concurrent {
		op.buildConcurrently(before, after, added.indexes[0].index)
		return nil
	}
	op.addIndexes(added)
	op.warnOfIndexes(added, func(ddl.Member, catalog.Index) string { return lines(cmd.Concurrently()) })
	if table.Reference() {
		return op.onRouters(ctx, ddl.CreateIndex(table.Name, added.indexes[0].index))
	}
	return op.changeRouters(ctx, before, after)
}

// indexNameTaken looks beside the router as well as among the templates, which lack the application's other relations.
func (op *operation) indexNameTaken(ctx context.Context, cmd script.CreateIndex, table topology.Table) (bool, error) {
	if cmd.Name == "" {
		return false, nil
	}
	namesake, err := op.resolve(ctx, table.Name.Sibling(cmd.Name))
	switch {
	case err != nil || !namesake.exists():
		return false, err
	case cmd.IfNotExists:
		op.out.note = namesake.name.String() + " exists already, so nothing is built."
		// An earlier statement that a rehearsal left out may drop it.
		op.out.reach = max(op.out.reach, lanes)
		// PostgreSQL checks the definition even so.
		if err := op.exec(ctx, "SAVEPOINT checked"); err != nil {
			return true, err
		}
		if err := op.send(ctx, cmd.Blocking(op.forTemplates(table))); err != nil {
			return true, err
		}
		return true, op.exec(ctx, "ROLLBACK TO checked", "RELEASE checked")
	case namesake.managed() || op.unseen == definitions:
		return false, nil
	}
	return true, refusef(CodeRejected, "relation %s already exists.", namesake.name)
}

// buildConcurrently builds on the placements first. The template and the router get the index once all have it.
func (op *operation) buildConcurrently(before, after ddl.Family, index catalog.Index) {
	table := after[0].Table
	op.out.lock = lockwait.ShareUpdateExclusive
	op.onShards(table, func(shard int) []string {
		return []string{ddl.CreateIndexConcurrently(ddl.Shard(table, shard), index)}
	})
	solo := &op.out.solo
	solo.build, solo.strays = &index, []stray{{TableID: table.ID, Index: index.Name}}
	solo.publish = []string{ddl.CreateIndex(ddl.Template(table), index)}
	if !table.Reference() {
		_, mirror := remirror(before, after, nil, false)
		solo.publish = append(solo.publish, mirror...)
	}
}

func (op *operation) dropIndexes(ctx context.Context, cmd script.Drop, managed []relation, local []sqltext.Name) error {
	if cmd.Concurrent && (len(cmd.Names) > 1 || op.Cascade || managed[0].table.Partitioned) {
		return refusef(CodeRejected, "DROP INDEX CONCURRENTLY takes one index, of a table that is not partitioned, and no CASCADE.")
	}
	if cmd.Concurrent {
		op.runAlone()
	}
	var templates []sqltext.Name
	for _, r := range managed {
		templates = append(templates, templateName(r))
		if r.table.Reference() {
			local = append(local, r.name)
		}
		if err := op.touch(ctx, r.table); err != nil {
			return err
		}
	}
	statement := ddl.Index.DropAll(templates, false, op.Cascade)
	before, after, err := op.reshape(ctx, own(statement))
	if err != nil {
		return err
	}
	before, after = before.Sharded(), after.Sharded()
	if r := managed[0]; cmd.Concurrent {
		// The index leaves the template first. It is then a stray, which even a canceled job removes.
		mirror, _ := remirror(before, after, nil, false)
		op.out.lock, op.out.solo.publish = lockwait.ShareUpdateExclusive, append([]string{statement}, mirror...)
		op.out.solo.strays = []stray{{TableID: r.table.ID, Index: r.name.Name}}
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

// alterIndex leaves a mirror's options alone: a partitioned index has none.
func (op *operation) alterIndex(ctx context.Context, cmd script.AlterTable, target relation) error {
	if !slices.ContainsFunc(cmd.Actions, reachesTemplate) {
		op.out.place, op.out.note = Nowhere, "An index always has its table's owner."
		return nil
	}
	if err := op.touch(ctx, target.table); err != nil {
		return err
	}
	before, after, err := op.reshape(ctx, cmd.Keeping(reachesTemplate, op.forTemplates(target.table)))
	if err != nil {
		return err
	}
	op.onShards(target.table, func(index int) []string { return []string{cmd.Keeping(reachesTemplate, op.forShard(index)).SQL} })
	if target.table.Reference() {
		return op.onOwnTable(ctx)
	}
	return op.changeRouters(ctx, before, after)
}

// forShard aims a statement, all of whose relations are managed, at one shard index.
func (op *operation) forShard(index int) script.Substitution {
	return script.Substitution{Relation: func(name sqltext.Name) sqltext.Name {
		r := op.names[name]
		return ddl.Shard(r.table, index).Sibling(r.name.Name)
	}}
}
