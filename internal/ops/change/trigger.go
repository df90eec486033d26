package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// These are the bits of pg_trigger's tgtype that package catalog has no constant for.
const (
	forEachRow catalog.Event = 1 << 0
	onTruncate catalog.Event = 1 << 5
)

// trigger is a trigger or a rule, which this package treats alike.
type trigger = queries.ListTriggersAndRulesRow

// triggersOf returns the triggers and rules of some tables. A job reads them from the catalog. A rehearsal,
// which leaves the routers alone, reads them once, and then follows what the script does to them.
func (s *session) triggersOf(ctx context.Context, tables topology.Tables) ([]trigger, error) {
	if !s.rehearsal {
		return s.q.ListTriggersAndRules(ctx, routersOf(tables))
	}
	if err := s.loadTriggers(ctx); err != nil {
		return nil, err
	}
	var triggers []trigger
	for _, t := range tables {
		triggers = append(triggers, s.triggers[t.Router]...)
	}
	return triggers, nil
}

func routersOf(tables topology.Tables) []uint32 {
	routers := make([]uint32, len(tables))
	for i, t := range tables {
		routers[i] = t.Router
	}
	return routers
}

func (s *session) loadTriggers(ctx context.Context) error {
	if s.triggers != nil {
		return nil
	}
	triggers, err := s.q.ListTriggersAndRules(ctx, routersOf(s.tables))
	if err != nil {
		return fmt.Errorf("read the routers' triggers: %w", err)
	}
	s.triggers = map[uint32][]trigger{}
	for _, h := range triggers {
		s.triggers[h.Relation] = append(s.triggers[h.Relation], h)
	}
	return nil
}

// enabledEvents returns the events for which some of the tables have an enabled trigger, or a rule.
func (s *session) enabledEvents(ctx context.Context, tables topology.Tables) (catalog.Event, error) {
	triggers, err := s.triggersOf(ctx, tables)
	var events catalog.Event
	for _, h := range triggers {
		if h.Enabled {
			events |= catalog.Event(h.Events)
		}
	}
	return events, err
}

// trackTriggers notes what a statement that a rehearsal does not run would do to triggers and rules.
func (s *session) trackTriggers(ctx context.Context, st script.Statement) error {
	if !s.rehearsal {
		return nil
	}
	switch cmd := st.Command.(type) {
	case script.CreateTrigger:
		return s.addTrigger(ctx, cmd)
	case script.DropOrRenameTrigger:
		return s.changeTriggers(ctx, cmd.Table, func(h *trigger, partition bool) bool {
			if h.Name != cmd.Name || h.IsRule != cmd.Rule || partition && !h.Cloned {
				return true
			}
			h.Name = cmd.To
			return cmd.To != ""
		})
	case script.AlterTable:
		return s.switchTriggers(ctx, cmd)
	case script.DropFunctions:
		if st.Cascade {
			return s.dropTriggersCalling(ctx, cmd.Plain)
		}
	case script.DropSchemas:
		if st.Cascade {
			return s.dropTriggers(ctx, func(h trigger) bool { return slices.Contains(cmd.Names, h.FunctionSchema) })
		}
	}
	return nil
}

// changeTriggers calls change for each trigger and rule of a table and its partitions, and drops those for which it returns false.
func (s *session) changeTriggers(ctx context.Context, name sqltext.Name, change func(h *trigger, partition bool) (keep bool)) error {
	r, err := s.resolve(ctx, name)
	if err != nil || !r.managed() {
		return err
	}
	if err := s.loadTriggers(ctx); err != nil {
		return err
	}
	for i, t := range s.withPartitions(r.table) {
		var kept []trigger
		for _, h := range s.triggers[t.Router] {
			if change(&h, i > 0) {
				kept = append(kept, h)
			}
		}
		s.triggers[t.Router] = kept
	}
	return nil
}

func (s *session) addTrigger(ctx context.Context, cmd script.CreateTrigger) error {
	r, err := s.resolve(ctx, cmd.Table)
	if err != nil || !r.managed() {
		return err
	}
	added := trigger{Name: cmd.Name, Events: cmd.Events, Enabled: true, IsRule: cmd.Function.Name == ""}
	if !added.IsRule {
		function, err := s.findFunction(ctx, cmd.Function)
		if err != nil {
			return err
		}
		added.Function, added.FunctionSchema, added.FunctionName = function.OID, function.Schema, cmd.Function.Name
	}
	// With OR REPLACE, the new trigger replaces one of the same name. Without it, no such trigger can exist.
	if err := s.changeTriggers(ctx, cmd.Table, func(h *trigger, partition bool) bool {
		return h.Name != added.Name || h.IsRule != added.IsRule || partition && !h.Cloned
	}); err != nil {
		return err
	}
	tables := topology.Tables{r.table}
	if cmd.ForEachRow {
		tables, added.Events = s.withPartitions(r.table), added.Events|int32(forEachRow)
	}
	for i, t := range tables {
		added.Cloned = i > 0
		s.triggers[t.Router] = append(s.triggers[t.Router], added)
	}
	s.hasTrigger[r.table.ID] = true
	return nil
}

// findFunction looks up a function without arguments. Its OID is 0 if the rehearsal has not made it.
func (s *session) findFunction(ctx context.Context, name sqltext.Name) (queries.FindPlainFunctionRow, error) {
	schemas, err := s.schemasFor(ctx, name)
	if err != nil {
		return queries.FindPlainFunctionRow{}, err
	}
	function, err := s.q.FindPlainFunction(ctx, queries.FindPlainFunctionParams{Name: name.Name, Schemas: schemas})
	if pgerr.IsNoRows(err) {
		return queries.FindPlainFunctionRow{Schema: name.Schema}, nil
	}
	return function, err
}

func (s *session) switchTriggers(ctx context.Context, cmd script.AlterTable) error {
	for _, action := range cmd.Actions {
		if !action.Enables && !action.Disables {
			continue
		}
		if err := s.changeTriggers(ctx, cmd.Relation, func(h *trigger, partition bool) bool {
			if !h.IsRule && (action.Name == "" || action.Name == h.Name) && (!partition || h.Cloned && !cmd.Only) {
				h.Enabled = action.Enables
			}
			return true
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) dropTriggersCalling(ctx context.Context, functions []sqltext.Name) error {
	for _, name := range functions {
		function, err := s.findFunction(ctx, name)
		if err != nil {
			return err
		}
		if err := s.dropTriggers(ctx, func(h trigger) bool {
			return !h.IsRule && h.Function == function.OID && (function.OID != 0 || h.FunctionName == name.Name)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) dropTriggers(ctx context.Context, dropped func(trigger) bool) error {
	err := s.loadTriggers(ctx)
	for router, triggers := range s.triggers {
		s.triggers[router] = slices.DeleteFunc(triggers, dropped)
	}
	return err
}

// adoptTriggers gives a new partition, in a rehearsal, the triggers of the local table whose place it takes.
func (s *session) adoptTriggers(ctx context.Context, name sqltext.Name, local uint32) error {
	if err := s.loadTriggers(ctx); err != nil {
		return err
	}
	partition, _ := s.tables.Find(name)
	var err error
	s.triggers[partition.Router], err = s.q.ListTriggersAndRules(ctx, []uint32{local})
	return err
}

// dropInheritedTriggers removes, in a rehearsal, the triggers that a detached partition had inherited from its parent.
func (s *session) dropInheritedTriggers(ctx context.Context, partition topology.Table) error {
	if !s.rehearsal {
		return nil
	}
	var inherited []string
	return s.changeTriggers(ctx, partition.Name, func(h *trigger, below bool) bool {
		if h.Cloned && !below {
			inherited = append(inherited, h.Name)
		}
		return !h.Cloned || !slices.Contains(inherited, h.Name)
	})
}
