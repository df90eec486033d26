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

// The bits of pg_trigger's tgtype that are no catalog.Event.
const (
	forEachRow catalog.Event = 1 << 0
	onTruncate catalog.Event = 1 << 5
)

// hook is a trigger or a rule.
type hook = queries.ListHooksRow

// hooksOf returns the triggers and rules of some tables. A job reads them from the catalog. A rehearsal,
// which leaves the routers alone, reads them once, and then follows what the script does to them.
func (s *session) hooksOf(ctx context.Context, tables topology.Tables) ([]hook, error) {
	if !s.rehearsal {
		return s.q.ListHooks(ctx, routersOf(tables))
	}
	if err := s.loadHooks(ctx); err != nil {
		return nil, err
	}
	var hooks []hook
	for _, t := range tables {
		hooks = append(hooks, s.hooks[t.Router]...)
	}
	return hooks, nil
}

func routersOf(tables topology.Tables) []uint32 {
	routers := make([]uint32, len(tables))
	for i, t := range tables {
		routers[i] = t.Router
	}
	return routers
}

func (s *session) loadHooks(ctx context.Context) error {
	if s.hooks != nil {
		return nil
	}
	hooks, err := s.q.ListHooks(ctx, routersOf(s.tables))
	if err != nil {
		return fmt.Errorf("read the routers' triggers: %w", err)
	}
	s.hooks = map[uint32][]hook{}
	for _, h := range hooks {
		s.hooks[h.Relation] = append(s.hooks[h.Relation], h)
	}
	return nil
}

// enabledEvents returns the events for which some of the tables have an enabled trigger, or a rule.
func (s *session) enabledEvents(ctx context.Context, tables topology.Tables) (catalog.Event, error) {
	hooks, err := s.hooksOf(ctx, tables)
	var events catalog.Event
	for _, h := range hooks {
		if h.Enabled {
			events |= catalog.Event(h.Events)
		}
	}
	return events, err
}

// followHooks notes what a statement that a rehearsal does not run would do to triggers and rules.
func (s *session) followHooks(ctx context.Context, st script.Statement) error {
	if !s.rehearsal {
		return nil
	}
	switch cmd := st.Command.(type) {
	case script.Hook:
		return s.addHook(ctx, cmd)
	case script.Unhook:
		return s.changeHooks(ctx, cmd.Table, func(h *hook, partition bool) bool {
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
			return s.dropCallers(ctx, cmd.Plain)
		}
	case script.DropSchemas:
		if st.Cascade {
			return s.dropHooks(ctx, func(h hook) bool { return slices.Contains(cmd.Names, h.FunctionSchema) })
		}
	}
	return nil
}

// changeHooks lets a function change each hook of a table and of its partitions, and drops those for which it returns false.
func (s *session) changeHooks(ctx context.Context, name sqltext.Name, change func(h *hook, partition bool) (keep bool)) error {
	r, err := s.resolve(ctx, name)
	if err != nil || !r.managed() {
		return err
	}
	if err := s.loadHooks(ctx); err != nil {
		return err
	}
	for i, t := range s.tree(r.table) {
		var kept []hook
		for _, h := range s.hooks[t.Router] {
			if change(&h, i > 0) {
				kept = append(kept, h)
			}
		}
		s.hooks[t.Router] = kept
	}
	return nil
}

func (s *session) addHook(ctx context.Context, cmd script.Hook) error {
	r, err := s.resolve(ctx, cmd.Table)
	if err != nil || !r.managed() {
		return err
	}
	added := hook{Name: cmd.Name, Events: cmd.Events, Enabled: true, IsRule: cmd.Function.Name == ""}
	if !added.IsRule {
		function, err := s.findFunction(ctx, cmd.Function)
		if err != nil {
			return err
		}
		added.Function, added.FunctionSchema, added.FunctionName = function.OID, function.Schema, cmd.Function.Name
	}
	// With OR REPLACE it takes the place of one of its name. Without, there is none.
	if err := s.changeHooks(ctx, cmd.Table, func(h *hook, partition bool) bool {
		return h.Name != added.Name || h.IsRule != added.IsRule || partition && !h.Cloned
	}); err != nil {
		return err
	}
	tables := topology.Tables{r.table}
	if cmd.ForEachRow {
		tables, added.Events = s.tree(r.table), added.Events|int32(forEachRow)
	}
	for i, t := range tables {
		added.Cloned = i > 0
		s.hooks[t.Router] = append(s.hooks[t.Router], added)
	}
	s.hooked[r.table.ID] = true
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
		if err := s.changeHooks(ctx, cmd.Relation, func(h *hook, partition bool) bool {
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

func (s *session) dropCallers(ctx context.Context, functions []sqltext.Name) error {
	for _, name := range functions {
		function, err := s.findFunction(ctx, name)
		if err != nil {
			return err
		}
		if err := s.dropHooks(ctx, func(h hook) bool {
			return !h.IsRule && h.Function == function.OID && (function.OID != 0 || h.FunctionName == name.Name)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) dropHooks(ctx context.Context, dropped func(hook) bool) error {
	err := s.loadHooks(ctx)
	for router, hooks := range s.hooks {
		s.hooks[router] = slices.DeleteFunc(hooks, dropped)
	}
	return err
}

// adoptHooks gives a new partition, in a rehearsal, the triggers of the local table whose place it takes.
func (s *session) adoptHooks(ctx context.Context, name sqltext.Name, local uint32) error {
	if err := s.loadHooks(ctx); err != nil {
		return err
	}
	partition, _ := s.tables.Find(name)
	var err error
	s.hooks[partition.Router], err = s.q.ListHooks(ctx, []uint32{local})
	return err
}

// dropClones takes from a detached partition, in a rehearsal, the triggers that it had from above.
func (s *session) dropClones(ctx context.Context, partition topology.Table) error {
	if !s.rehearsal {
		return nil
	}
	var inherited []string
	return s.changeHooks(ctx, partition.Name, func(h *hook, below bool) bool {
		if h.Cloned && !below {
			inherited = append(inherited, h.Name)
		}
		return !h.Cloned || !slices.Contains(inherited, h.Name)
	})
}
