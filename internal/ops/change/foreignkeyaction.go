package change

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// rowChange is a delete of a table's rows, or an update of one of their columns.
type rowChange struct {
	template uint32
	// column is empty for a delete.
	column string
	// by is the foreign key whose action makes the change.
	by string
}

// causedBy returns what the action of a foreign key does to its table when the referenced one is changed.
func causedBy(key queries.ListKeyActionsRow, change rowChange) []rowChange {
	var columns []string
	switch {
	case change.column == "" && key.OnDelete == "c":
		columns = []string{""}
	case change.column == "" && strings.ContainsAny(key.OnDelete, "nd"):
		columns = key.ClearedColumns
	case slices.Contains(key.ReferencedColumns, change.column) && strings.ContainsAny(key.OnUpdate, "cnd"):
		columns = key.Columns
	}
	caused := make([]rowChange, len(columns))
	for i, column := range columns {
		caused[i] = rowChange{key.Template, column, key.Name}
	}
	return caused
}

// cascadedChanges returns all the changes that foreign key actions make after the first ones. Related must return a template together with
// its ancestors and partitions.
func cascadedChanges(keys []queries.ListKeyActionsRow, first []rowChange, related func(template uint32) []uint32) []rowChange {
	changes := slices.Clone(first)
	for i := 0; i < len(changes); i++ {
		changed := related(changes[i].template)
		for _, key := range keys {
			if slices.Contains(changed, key.Referenced) {
				changes = appendNew(changes, causedBy(key, changes[i])...)
			}
		}
	}
	return changes[len(first):]
}

// relatedTemplates returns the templates of the tables that share rows with the one that has the given template.
func (s *session) relatedTemplates(template uint32) []uint32 {
	var related []uint32
	for _, t := range s.withTemplates([]uint32{template}) {
		related = append(related, s.templateOIDs(s.relatives(t))...)
	}
	return related
}

// checkCycle refuses an UPDATE or a DELETE whose foreign key actions come back to its own table, unless each shard gets it whole.
// Otherwise a router writes row by row, by ctid, and the actions run after each: a row that they have deleted goes
// unreported, and one that they have updated has another ctid, and is missed.
func (op *operation) checkCycle(ctx context.Context, write *script.Write, table topology.Table) error {
	if write.Verb == script.Insert {
		return nil
	}
	keys, err := op.foreignKeys(ctx)
	if err != nil || len(keys) == 0 {
		return err
	}
	template := op.templates[table.ID].OID
	var first []rowChange
	if write.Verb == script.Delete {
		first = append(first, rowChange{template: template})
	}
	for _, column := range write.Columns {
		first = append(first, rowChange{template: template, column: column})
	}
	own, changes := op.relatedTemplates(template), cascadedChanges(keys, first, op.relatedTemplates)
	i := slices.IndexFunc(changes, func(c rowChange) bool { return slices.Contains(own, c.template) && (c.column != "" || write.Returns()) })
	if i < 0 {
		return nil
	}
	if whole, err := op.pushedDown(ctx, write, table); err != nil || whole {
		return err
	}
	harm, advice := "RETURNING would leave out the rows that it deletes", "Copy the rows to a table first, and then delete them without RETURNING."
	if changes[i].column != "" {
		harm, advice = "the statement would miss the rows that it updates", "Compare only the table's own columns with constants, "+
			"if need be after marking the rows with an UPDATE, or write one row at a time by its primary key."
	}
	return refusef("cascade_cycle", "the action of foreign key %s comes back to %s. A router writes row by row, so %s. %s",
		sqltext.Ident(changes[i].by), table.Name, harm, advice)
}

// pushedDown reports whether a router is sure to send each shard the whole write.
func (op *operation) pushedDown(ctx context.Context, write *script.Write, table topology.Table) (bool, error) {
	if !op.names[write.Table].sharded() {
		return false, nil // a view may add any condition
	}
	columns, err := op.columnsOf(ctx, table)
	if err != nil {
		return false, err
	}
	triggers, err := op.triggersOf(ctx, op.withPartitions(table))
	event := forEachRow | events[write.Verb]
	return write.PushedDown(classifier(columns)) &&
		!slices.ContainsFunc(triggers, func(h trigger) bool { return catalog.Event(h.Events)&event == event }) &&
		(write.Verb == script.Delete || !slices.ContainsFunc(columns, func(c queries.ListColumnTraitsRow) bool { return c.Generated })), err
}

// triggerEvents returns the events for which a table, or one above or below it, has a trigger.
func (s *session) triggerEvents(ctx context.Context, table topology.Table) (catalog.Event, error) {
	return s.enabledEvents(ctx, s.relatives(table))
}

// checkCascades refuses triggers for events that the table's foreign key actions cause on its shards, where the triggers would not fire.
func (s *session) checkCascades(ctx context.Context, table topology.Table, events catalog.Event) error {
	if table.ID == 0 || table.Reference() || events&(catalog.OnUpdate|catalog.OnDelete) == 0 {
		return nil
	}
	defs, err := s.readTemplates(ctx, s.withPartitions(table))
	for _, def := range defs {
		for _, c := range def.Def.ForeignKeys() {
			if c.TriggerEvents()&events != 0 {
				return skippedTriggersRefusal(def.Table, c)
			}
		}
	}
	return err
}

// checkEnabledTriggers is checkCascades for the triggers that a table has now.
func (s *session) checkEnabledTriggers(ctx context.Context, table topology.Table) error {
	events, err := s.triggerEvents(ctx, table)
	if err != nil {
		return err
	}
	return s.checkCascades(ctx, table, events)
}

// checkInnerEnableTrigger is checkEnabledTriggers for an ALTER TABLE in a body. It checks only in a rehearsal, since only that has tracked the
// statement's effect.
func (s *session) checkInnerEnableTrigger(ctx context.Context, cmd script.AlterTable) error {
	r, err := s.resolve(ctx, cmd.Relation)
	if err != nil || !s.rehearsal || !r.sharded() || !cmd.EnablesTriggers() {
		return err
	}
	return s.checkEnabledTriggers(ctx, r.table)
}

func skippedTriggersRefusal(table topology.Table, c catalog.Constraint) error {
	return refusef("foreign_key_action", "the action of foreign key %s would change rows on the shards of %s, where the table's triggers do not fire. "+
		"Do without the trigger, or without the action and leave that to the application.", sqltext.Ident(c.Name), table.Name)
}
