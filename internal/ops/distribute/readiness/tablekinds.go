package readiness

import (
	"context"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// checkShape refuses the kinds of table that a router, or a copy, cannot stand in for.
func (s *survey) checkShape(context.Context) error {
	for _, m := range s.members {
		if m.Reference() && m.root().Kind == catalog.Partitioned {
			s.refuse(verdict.Problemf("partitioned_reference", "%s is partitioned, and a reference table cannot be. Distribute it by a key instead.", m.Name))
			continue
		}
		for _, t := range m.family {
			s.checkTableShape(m, t)
		}
	}
	return nil
}

func (s *survey) checkTableShape(m *member, t catalog.Table) {
	switch {
	case t.Kind == catalog.Foreign:
		s.refuse(verdict.Problemf("foreign_partition", "%s, a partition of %s, is a foreign table, whose changes cannot be streamed.", t.Name, m.Name).
			WithFix(giveUp("the partition's rows, which stay in a table of their own", alterTable(m.parentOf(t).Name, "DETACH PARTITION "+t.Name.String()))))
	case temporary(t.Name):
		s.refuse(verdict.Problemf("temporary", "%s is temporary: only its own session can read it.", t.Name))
	case !t.Logged && t.Kind == catalog.Ordinary:
		s.refuse(verdict.Problemf("unlogged", "%s is unlogged, so its changes cannot be streamed. The fix rewrites it, and blocks it meanwhile.", t.Name).
			WithFix(statements(alterTable(t.Name, "SET LOGGED"))))
	}
	if strings.HasPrefix(t.PartitionKey, "HASH") {
		s.refuse(verdict.Problemf("hash_partitioned", "%s is partitioned by hash. Only range and list partitions can be distributed: "+
			"copy its rows into a plain table, and distribute that.", t.Name))
	}
	if t.Typed && !m.Reference() {
		s.refuse(verdict.Problemf("typed_table", "%s takes its columns from a composite type, whose changes would not reach the shards.", t.Name).
			WithFix(statements(alterTable(t.Name, "NOT OF"))))
	}
}

func temporary(name sqltext.Name) bool { return strings.HasPrefix(name.Schema, "pg_temp_") }

func (m *member) parentOf(t catalog.Table) catalog.Table {
	for _, parent := range m.family {
		if parent.OID == t.ParentOID {
			return parent
		}
	}
	return t
}

// checkRowSecurity refuses row security: a router does not enforce WITH CHECK, and a copy has no policies.
func (s *survey) checkRowSecurity(context.Context) error {
	for _, m := range s.members {
		for _, t := range m.family {
			if t.RowSecurity {
				s.refuse(verdict.Problemf("row_security", "%s has row security, which could not be enforced exactly once its rows are on workers.", t.Name).
					WithFix(giveUp("row security: every role with a grant will see and change all rows",
						alterTable(t.Name, "NO FORCE ROW LEVEL SECURITY, DISABLE ROW LEVEL SECURITY"))))
			}
		}
	}
	return nil
}
