package readiness

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// checkDeferred deals with constraints that a worker checks at its commit, when another worker may have committed.
func (s *survey) checkDeferred(context.Context) error {
	for _, fk := range s.foreignKeys {
		if fk.violates(rules.Deferred) {
			s.refuse(verdict.Problemf("foreign_key_deferred", "%s is checked at commit, so a delete that one worker refuses would stay on the others' copies.", fk).
				WithFix("ALTER TABLE " + fk.table.Name.String() + " ALTER CONSTRAINT " + sqltext.Ident(fk.Name) + " NOT DEFERRABLE;"))
		}
	}
	for _, m := range s.sharded() {
		for _, t := range m.family {
			for _, c := range t.Constraints {
				if c.IsDeferrable && !c.Inherited {
					s.warn("deferred", "SET CONSTRAINTS will not reach %s of %s. If it is checked at commit and fails on one worker, "+
						"the same transaction's writes on other workers stay.", sqltext.Ident(c.Name), t.Name)
				}
			}
		}
	}
	return nil
}

// checkViews refuses a view that would give other rows without an error.
func (s *survey) checkViews(context.Context) error {
	for _, m := range s.sharded() {
		for _, t := range m.family {
			for _, view := range m.dependents[t.OID].Views {
				for _, quirk := range script.Quirks(view.Query, t.Name, m.Key) {
					if quirk.Code == script.QuirkSystemColumn || quirk.Code == script.QuirkTableSample || quirk.Code == script.QuirkOnly && t.Kind != catalog.Partitioned {
						s.refuse(verdict.Problemf("view_query", "View %s must do without this: %s", view.Name, quirk.Message))
					}
				}
			}
		}
	}
	return nil
}

func (s *survey) warnOfPartitions(context.Context) error {
	for _, m := range s.sharded() {
		if m.family[0].Kind == catalog.Partitioned {
			s.warn("partition_moves", "An UPDATE that takes a row of %s to another partition will fail. Delete and insert it instead.", m.Name)
		}
	}
	return nil
}

func (s *survey) warnOfChecks(ctx context.Context) error {
	for _, m := range s.members {
		for _, t := range m.family {
			names, err := s.conn.Q.ListUnstableChecks(ctx, t.OID)
			if err != nil {
				return err
			}
			for _, name := range names {
				s.warn("unstable_check", "Check %s of %s depends on the time or on settings. Workers will apply it to every row as it is "+
					"copied, and to later writes, in the time zone UTC.", sqltext.Ident(name), t.Name)
			}
		}
	}
	return nil
}

func (s *survey) warnOfTriggerBodies(ctx context.Context) error {
	for _, m := range s.members {
		for _, t := range m.family {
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
