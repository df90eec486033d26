package readiness

import (
	"context"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// checkTableKinds refuses the kinds of table that a router or a reference table's copy cannot replace.
func (s *survey) checkTableKinds(context.Context) error {
	for _, m := range s.members {
		if m.Reference() && m.root().Kind == catalog.Partitioned {
			s.refuse(verdict.Problemf("partitioned_reference", "%s is partitioned, and a reference table cannot be. Distribute it by a key instead.", m.Name))
			continue
		}
		for _, t := range m.family {
			s.checkTableKind(m, t)
		}
	}
	return nil
}

func (s *survey) checkTableKind(m *member, table ddl.Member) {
	t := table.Def
	switch {
	case t.Kind == catalog.Foreign:
		parent, _ := m.family.Find(table.ParentID)
		s.refuse(verdict.Problemf("foreign_partition", "%s, a partition of %s, is a foreign table, whose changes cannot be streamed.", t.Name, m.Name).
			WithFix(lossyFix("the partition's rows, which stay in a table of their own", ddl.Table.Alter(parent.Name, ddl.FixForeignPartition(t.Name)))))
	case isTemporary(t.Name):
		s.refuse(verdict.Problemf("temporary", "%s is temporary: only its own session can read it.", t.Name))
	case !t.Logged && t.Kind == catalog.Ordinary:
		s.refuse(verdict.Problemf("unlogged", "%s is unlogged, so its changes cannot be streamed. The fix rewrites it, and blocks it meanwhile.", t.Name).
			WithFix(statements(ddl.Table.Alter(t.Name, ddl.FixUnlogged))))
	}
	if strings.HasPrefix(t.PartitionKey, "HASH") {
		s.refuse(verdict.Problemf("hash_partitioned", "%s is partitioned by hash. Only range and list partitions can be distributed: "+
			"copy its rows into a plain table, and distribute that.", t.Name))
	}
	if t.Typed && !m.Reference() {
		s.refuse(verdict.Problemf("typed_table", "%s takes its columns from a composite type, whose changes would not reach the shards.", t.Name).
			WithFix(statements(ddl.Table.Alter(t.Name, ddl.FixTypedTable))))
	}
}

func isTemporary(name sqltext.Name) bool { return strings.HasPrefix(name.Schema, "pg_temp_") }

// checkRowSecurity refuses row security: a router does not enforce WITH CHECK, and a copy has no policies.
func (s *survey) checkRowSecurity(context.Context) error {
	for _, t := range definitions(s.members...) {
		if t.RowSecurity {
			s.refuse(verdict.Problemf("row_security", "%s has row security, which could not be enforced exactly once its rows are on workers.", t.Name).
				WithFix(lossyFix("row security: every role with a grant will see and change all rows",
					ddl.Table.Alter(t.Name, ddl.FixRowSecurity))))
		}
	}
	return nil
}
