package change

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

var events = map[script.Verb]catalog.Event{script.Insert: catalog.OnInsert, script.Update: catalog.OnUpdate, script.Delete: catalog.OnDelete}

// backfill sends a write straight to the shards, inside the step, if that is sure to have the same result as on a plain table.
func (op *operation) backfill(ctx context.Context, write *script.Write, calls calls) (done bool, err error) {
	table := op.names[write.Table].table
	if !op.colocated(table, write) || calls.volatile() && write.HasSubqueries() {
		return false, nil
	}
	// Through a router, PostgreSQL checks the role's privileges.
	if owns, err := op.clientOwnsAll(ctx); err != nil || !owns {
		return false, err
	}
	event := events[write.Verb]
	if write.Upsert {
		event |= catalog.OnUpdate
	}
	if table.Partitioned && write.Verb == script.Update {
		event |= catalog.OnInsert | catalog.OnDelete // a row may move to another partition
	}
	if hasTrigger, err := op.mayFireTriggers(ctx, op.withPartitions(table), event); err != nil || hasTrigger {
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

	if err := op.markChanged(ctx, table); err != nil {
		return false, err
	}
	op.out.scans, op.out.lock = true, lockwait.RowExclusive
	pinned, err := op.pinConstants(ctx, op.Fragment)
	if err != nil {
		return false, err
	}
	op.onShards(table, func(index int) []string {
		shard := op.forShard(index)
		shard.Constants = pinned.Constants
		return []string{op.Render(shard).SQL}
	})
	if op.client != nil {
		op.out.rows = new(atomic.Int64)
		op.out.tasks[len(op.out.tasks)-1].rows = op.out.rows
	}
	// The write changes nothing on the empty templates, but running it there exposes a mistake before any worker gets it.
	check := func() error { return op.send(ctx, op.Render(op.forTemplates(table))) }
	if op.out.rehearsed = true; op.rehearsal {
		return true, op.inSavepoint(ctx, check)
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

// mayFireTriggers reports whether one of the routers may have a trigger or a rule for one of some events. A plan also counts
// one that the script has dropped or disabled, since a DO block may not have, and the routers are right either way.
func (s *session) mayFireTriggers(ctx context.Context, tables topology.Tables, event catalog.Event) (bool, error) {
	if slices.ContainsFunc(tables, func(t topology.Table) bool { return s.hasTrigger[t.ID] }) {
		return true, nil
	}
	triggers, err := s.q.ListTriggersAndRules(ctx, routersOf(tables))
	if err != nil {
		return false, fmt.Errorf("read the routers' triggers: %w", err)
	}
	for _, t := range tables {
		triggers = append(triggers, s.triggers[t.Router]...)
	}
	return slices.ContainsFunc(triggers, func(h trigger) bool { return h.Enabled && catalog.Event(h.Events)&event != 0 }), nil
}

// plainDefaults reports whether a shard can fill the columns that an INSERT leaves out, and may take those that it gives.
func (op *operation) plainDefaults(ctx context.Context, table topology.Table, given []string) (plain bool, err error) {
	var defs ddl.Family
	err = op.inSavepoint(ctx, func() (err error) {
		defs, err = op.readTemplates(ctx, topology.Tables{table})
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

// routedBackfills finds the backfills that are the only reason why a BEGIN block cannot be one routed step. The plan then sends them through
// routers too, so that the block stays in one transaction.
type routedBackfills struct {
	// found holds their indexes.
	found map[int]bool

	// The remaining fields describe the current BEGIN block.
	backfills              []int
	begun, routed, defines bool
}

func (w *routedBackfills) add(index int, st script.Statement, e effect) {
	switch cmd := st.Command.(type) {
	case script.Begin:
		*w = routedBackfills{found: w.found, begun: true}
	case script.Commit:
		if w.begun && w.routed && !w.defines {
			for _, backfill := range w.backfills {
				w.found[backfill] = true
			}
		}
		*w = routedBackfills{found: w.found, begun: cmd.Chain}
	case script.Query:
		if w.routed = w.routed || e.txnKind == unpreparedTxn; e.txnKind == preparedTxn {
			w.backfills = append(w.backfills, index)
		}
	default:
		w.routed, w.defines = w.routed || e.txnKind == unpreparedTxn, w.defines || e.txnKind == preparedTxn || e.txnKind == noTxn
	}
}
