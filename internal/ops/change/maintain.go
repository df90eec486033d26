package change

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// maintain runs VACUUM, ANALYZE, REINDEX and CLUSTER one placement at a time. They change no definition.
func (op *operation) maintain(ctx context.Context, cmd script.Maintain) error {
	managed, _ := op.splitManaged(op.Relations)
	if len(cmd.Subjects) > 0 && len(managed) == 0 && cmd.Transactional {
		return op.runOnCoordinator(ctx)
	}
	op.runStandalone()
	op.out.standalone.blocking = cmd.Rewrites || cmd.Reindexes && !cmd.Concurrent
	if len(cmd.Subjects) == 0 {
		return op.maintainAll(ctx, cmd)
	}
	for _, subject := range cmd.Subjects {
		r := op.names[subject.Name]
		statement := cmd.Verb + " " + r.name.String() + " " + subject.Rest
		switch {
		case !r.sharded():
			op.runStandalone(statement)
		case cmd.Analyzes:
			op.runStandalone("ANALYZE " + r.name.String() + " " + subject.Rest)
		}
		var err error
		switch {
		case r.managed():
			err = op.maintainShards(ctx, cmd, r, subject.Rest)
		case cmd.Concurrent && r.index:
			err = op.recordLocalIndexes(ctx, r.indexed, "")
		case cmd.Concurrent:
			err = op.recordLocalIndexes(ctx, r.name, "")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (op *operation) maintainAll(ctx context.Context, cmd script.Maintain) error {
	if cmd.Reindexes || cmd.Clusters {
		return refusef("unsupported", "this would not reach the shards. Name each table in a statement of its own.")
	}
	op.runStandalone(cmd.Verb)
	for _, t := range op.tables.Where(func(t topology.Table) bool { return t.ParentID == 0 }) {
		r := relation{name: t.Name, table: t}
		op.claim(r, true)
		if err := op.maintainShards(ctx, cmd, r, ""); err != nil {
			return err
		}
	}
	return nil
}

func (op *operation) maintainShards(ctx context.Context, cmd script.Maintain, r relation, rest string) error {
	if err := op.markChanged(ctx, r.table); err != nil {
		return err
	}
	op.onShards(r.table, func(index int) []string {
		return []string{cmd.Verb + " " + ddl.Shard(r.table, index).Sibling(r.name.Name).String() + " " + rest}
	})
	op.out.scans, op.out.rewrites, op.out.lock = true, cmd.Rewrites, lockwait.ShareUpdateExclusive
	switch {
	case cmd.Rewrites:
		op.out.lock = lockwait.AccessExclusive
		op.warnOfCost(r.table.Name, HazardRewrite, "", "rewrites %s, and blocks reads and writes on each shard while it is that shard's turn.", r.name)
	case cmd.Concurrent:
		for _, t := range op.withPartitions(r.table) {
			op.out.standalone.leftovers = append(op.out.standalone.leftovers, leftover{TableID: t.ID})
		}
	case cmd.Reindexes:
		// The planner opens every index of a table, so readers wait too.
		op.out.lock = lockwait.AccessExclusive
		op.warnOfCost(r.table.Name, HazardBlockingIndex, joinStatements(cmd.Verb+" CONCURRENTLY "+r.name.String()),
			"rebuilds indexes of %s, and blocks reads and writes on each shard while it is that shard's turn.", r.table.Name)
	}
	if cmd.Clusters && !r.table.Partitioned {
		// The template must record which index the table is clustered on.
		statement := cmd.Verb + " " + templateName(r).String() + " " + rest
		op.out.standalone.onCommit, op.out.rehearsed = []string{statement}, true
		return op.exec(ctx, statement)
	}
	return nil
}
