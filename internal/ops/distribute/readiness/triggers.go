package readiness

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func (s *survey) warnOfTriggerBodies(ctx context.Context) error {
	for m, t := range definitions(s.members...) {
		triggers, err := s.conn.Q.ListTriggerBodies(ctx, t.OID)
		if err != nil {
			return err
		}
		for _, trigger := range triggers {
			name := sqltext.Ident(trigger.Name)
			if !m.Reference() && trigger.BeforeRow && assigns(trigger.Body, m.Key) {
				s.warn("trigger_key", "Trigger %s on %s sets %s. It will fire once the row has been given its shard, "+
					"and fail if the new key belongs on another. Use a default instead.", name, t.Name, sqltext.Ident(m.Key))
			}
			if m.Reference() && slices.ContainsFunc(script.Mentions(trigger.Body), func(n sqltext.Name) bool { return n.Name == t.Name.Name }) {
				s.warn("trigger_order", "Trigger %s names its own table, %s. If it changes a row that the same statement has written "+
					"but not yet sent to the copies, that statement always fails with SQLSTATE 40001.", name, t.Name)
			}
		}
	}
	return nil
}

// assigns looks for the ways in which PL/pgSQL sets a column of NEW. A false alarm costs only a hazard.
func assigns(body, column string) bool {
	packed := strings.ToLower(strings.Join(strings.Fields(body), ""))
	field := "new." + strings.ToLower(sqltext.Ident(column))
	return slices.ContainsFunc([]string{field + ":=", "into" + field, ";" + field + "=", "begin" + field + "=", "then" + field + "=", "else" + field + "="},
		func(form string) bool { return strings.Contains(packed, form) })
}

// checkTriggers refuses the triggers that a table with foreign partitions cannot have.
func (s *survey) checkTriggers(context.Context) error {
	for _, t := range definitions(s.sharded()...) {
		for _, trigger := range t.Triggers {
			name := sqltext.Ident(trigger.Name)
			drop := lossyFix("a trigger", ddl.DropTableTriggerIfExists(t.Name, trigger.Name))
			if trigger.IsConstraint {
				s.refuse(verdict.Problemf("constraint_trigger", "Trigger %s on %s is a constraint trigger, which a router cannot have. "+
					"An ordinary AFTER trigger does the same, but cannot be deferred.", name, t.Name).WithFix(drop))
			}
			if trigger.HasTransitionTable {
				s.refuse(verdict.Problemf("transition_table", "Trigger %s on %s uses a transition table, which cannot hold rows from workers. "+
					"Write it FOR EACH ROW instead.", name, t.Name).WithFix(drop))
			}
		}
	}
	return nil
}

func (s *survey) warnOfTriggers(context.Context) error {
	for _, t := range definitions(s.sharded()...) {
		for _, trigger := range t.Triggers {
			if trigger.ReadsOwnLocation {
				s.warn("trigger_location", "Trigger %s on %s reads TG_TABLE_SCHEMA or TG_RELID, which will name a hidden partition. "+
					"TG_TABLE_NAME stays as it is.", sqltext.Ident(trigger.Name), t.Name)
			}
		}
	}
	return nil
}
