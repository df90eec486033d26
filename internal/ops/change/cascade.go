package change

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// triggerEvents returns the events for which a table, or one above or below it, has a trigger.
func (s *session) triggerEvents(ctx context.Context, table topology.Table) (catalog.Event, error) {
	return s.enabledEvents(ctx, slices.Concat(s.lineage(table), s.tree(table)))
}

// screenCascades refuses triggers for some events on a table whose foreign keys cause those on the shards.
func (s *session) screenCascades(ctx context.Context, table topology.Table, events catalog.Event) error {
	if table.ID == 0 || table.Reference() || events&(catalog.OnUpdate|catalog.OnDelete) == 0 {
		return nil
	}
	defs, err := s.read(ctx, s.tree(table))
	for _, def := range defs {
		for _, c := range def.ForeignKeys() {
			if c.TriggerEvents()&events != 0 {
				return skipsTriggers(def.table, c)
			}
		}
	}
	return err
}

// screenEnabled is screenCascades for the triggers that a table has now.
func (s *session) screenEnabled(ctx context.Context, table topology.Table) error {
	events, err := s.triggerEvents(ctx, table)
	if err != nil {
		return err
	}
	return s.screenCascades(ctx, table, events)
}

// screenInnerEnabling is screenEnabled for a statement in a body. Only a rehearsal has followed it so far.
func (s *session) screenInnerEnabling(ctx context.Context, cmd script.AlterTable) error {
	r, err := s.resolve(ctx, cmd.Relation)
	if err != nil || !s.rehearsal || !r.sharded() || !cmd.EnablesTriggers() {
		return err
	}
	return s.screenEnabled(ctx, r.table)
}

func skipsTriggers(table topology.Table, c catalog.Constraint) error {
	return refusef("foreign_key_action", "the action of foreign key %s would change rows on the shards of %s, where the table's triggers do not fire. "+
		"Do without the trigger, or without the action and leave that to the application.", sqltext.Ident(c.Name), table.Name)
}
