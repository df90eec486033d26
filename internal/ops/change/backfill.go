package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

var events = map[script.Verb]catalog.Event{script.Insert: catalog.OnInsert, script.Update: catalog.OnUpdate, script.Delete: catalog.OnDelete}

// backfill gives a write to the shards, inside the step, if that is sure to do the same as a plain table would.
func (op *operation) backfill(ctx context.Context, write *script.Write, calls calls) (done bool, err error) {
	table := op.names[write.Table].table
	if !op.colocated(table, write) || calls.volatile() && write.HasSubqueries() {
		return false, nil
	}
	event := events[write.Verb]
	if write.Upsert {
		event |= catalog.OnUpdate
	}
	if table.Partitioned && write.Verb == script.Update {
		event |= catalog.OnInsert | catalog.OnDelete // a row may move to another partition
	}
	if hooked, err := op.fires(ctx, op.tree(table), event); err != nil || hooked {
		op.out.note = "It goes through the router, so that the table's triggers fire."
		return false, err
	}
	if portable, err := op.portable(ctx, op.Fragment, calls); err != nil || !portable {
		return false, err
	}
	if write.Verb == script.Insert {
		if plain, err := op.plainDefaults(ctx, table, write.Columns); err != nil || !plain {
			return false, err
		}
	}

	if err := op.touch(ctx, table); err != nil {
		return false, err
	}
	op.out.scans, op.out.lock = true, lockwait.RowExclusive
	frozen, err := op.freeze(ctx, op.Fragment)
	if err != nil {
		return false, err
	}
	op.onShards(table, func(index int) []string {
		shard := op.forShard(index)
		shard.Constants = frozen.Constants
		return []string{op.Render(shard).SQL}
	})
	// On the empty templates it changes nothing, but a mistake in it shows before a worker hears of it.
	check := func() error { return op.send(ctx, op.Render(op.forTemplates(table))) }
	if op.out.rehearsed = true; op.rehearsal {
		return true, op.attempt(ctx, check)
	}
	return true, check()
}

// colocated reports whether each shard of a table has, on its own worker, all that the write reads for it.
func (op *operation) colocated(table topology.Table, write *script.Write) bool {
	for _, r := range op.names {
		if !r.managed() || r.index || r.sharded() && r.table.GroupID != table.GroupID {
			return false
		}
	}
	return write.StaysOnShards(func(name sqltext.Name) string { return op.names[name].table.Key })
}

// fires reports whether one of the routers may have a trigger or a rule for one of some events. A plan also counts
// one that the script has dropped or disabled, since a DO block may not have, and the routers are right either way.
func (s *session) fires(ctx context.Context, tables topology.Tables, event catalog.Event) (bool, error) {
	if slices.ContainsFunc(tables, func(t topology.Table) bool { return s.hooked[t.ID] }) {
		return true, nil
	}
	hooks, err := s.q.ListHooks(ctx, routersOf(tables))
	if err != nil {
		return false, fmt.Errorf("read the routers' triggers: %w", err)
	}
	for _, t := range tables {
		hooks = append(hooks, s.hooks[t.Router]...)
	}
	return slices.ContainsFunc(hooks, func(h hook) bool { return h.Enabled && catalog.Event(h.Events)&event != 0 }), nil
}

// plainDefaults reports whether a shard can fill the columns that an INSERT leaves out, and may take those that it gives.
func (op *operation) plainDefaults(ctx context.Context, table topology.Table, given []string) (plain bool, err error) {
	var defs ddl.Family
	err = op.attempt(ctx, func() (err error) {
		defs, err = op.read(ctx, topology.Tables{table})
		return err
	})
	if err != nil {
		return false, err
	}
	for _, column := range defs[0].Def.StoredColumns() {
		omitted := !slices.Contains(given, column.Name)
		if column.Identity == "a" || omitted && (column.Identity != "" || column.UsesRelation) {
			return false, nil
		}
		if !omitted || column.Expression == "" {
			continue
		}
		expression, err := script.ParseExpression(column.Expression)
		if err != nil {
			return false, err
		}
		calls, err := op.calls(ctx, expression)
		if err != nil {
			return false, err
		}
		if portable, err := op.portable(ctx, expression, calls); err != nil || !portable || len(expression.Constants) > 0 {
			return false, err
		}
	}
	return true, nil
}
