package readiness

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rehearsal"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// mismatchProbeRows bounds the search for a row whose key differs from its parent's. A schema may have hundreds of foreign keys.
const mismatchProbeRows = 10_000

// markFailingFixes notes in each problem why its fix would fail.
func (s *survey) markFailingFixes() {
	for i, p := range s.report.Problems {
		s.report.Problems[i].Fails = s.failing[p.Fix]
	}
}

// probeForeignKeys looks for rows that a wide foreign key would reject.
func (s *survey) probeForeignKeys(ctx context.Context) error {
	for _, fk := range s.foreignKeys {
		if !fk.canWiden() || fk.widening == "" || !fk.Valid || s.failing[fk.widening] != "" {
			continue
		}
		wide := fk.widened()
		pairs := make([]string, len(fk.Columns))
		for i, column := range fk.Columns {
			pairs[i] = "child." + sqltext.Ident(column) + " = parent." + sqltext.Ident(fk.ReferencedColumns[i])
		}
		var mismatched bool
		err := s.conn.QueryRow(ctx, fmt.Sprintf("SELECT %s EXISTS (SELECT FROM (SELECT %s FROM %s LIMIT %d) AS child JOIN %s AS parent ON %s "+
			"WHERE child.%s IS NOT NULL AND child.%[7]s IS DISTINCT FROM parent.%s)", ownQuery, sqltext.Idents(wide.Columns), fk.table.Name, mismatchProbeRows,
			fk.Referenced(), strings.Join(pairs, " AND "), sqltext.Ident(fk.from.Key), sqltext.Ident(fk.to.Key))).Scan(&mismatched)
		if err != nil && !isUnreadable(ctx, err) {
			return err
		}
		if mismatched {
			s.failing[fk.widening] = fmt.Sprintf("%s ties rows that differ in %s, which its wide form forbids. Correct those rows, or drop the foreign key.",
				fk, sqltext.Ident(fk.from.Key))
		}
	}
	return nil
}

// probeFunctions finds the functions that a fix would drop, and that something else still needs.
func (s *survey) probeFunctions(ctx context.Context) error {
	for m, t := range definitions(s.sharded()...) {
		for _, d := range m.dependents[t.OID].Others {
			if dependentKinds[d.Type].code != "sql_function" {
				continue
			}
			user, err := s.conn.Q.FindFunctionUser(ctx, d.Identity)
			if err != nil {
				return err
			}
			if user != "" {
				s.failing[refuseDependent(t, d).Fix] = capitalized(user) + " depends on it. Drop that first."
			}
		}
	}
	return nil
}

// rehearseFixes runs all fixes, in order, on empty copies of their tables and of the views on those.
func (s *survey) rehearseFixes(ctx context.Context) error {
	s.markFailingFixes()
	fixes := allFixes(s.report.Problems)
	if len(fixes) == 0 {
		return nil
	}
	tables, err := s.tablesOfFixes(ctx)
	if err != nil {
		return err
	}
	oids := make([]uint32, len(tables))
	for i, t := range tables {
		oids[i] = t.Def.OID
	}
	views, err := s.conn.Q.ListViewsAbove(ctx, oids)
	if err != nil {
		return err
	}
	owners := map[sqltext.Name]string{}
	unowned, err := s.conn.Q.ListUnowned(ctx, oids)
	if err != nil {
		return err
	}
	for _, t := range unowned {
		owners[sqltext.Name{Schema: t.Schema, Name: t.Name}] = t.Owner
	}
	result, err := rehearsal.New(tables, nil).Fixes(ctx, s.conn, views, owners, fixes)
	maps.Copy(s.failing, result.Failures)
	s.report.Unrehearsed = result.Inconclusive
	return err
}

// tablesOfFixes returns the members, and the tables at the other ends of their foreign keys.
func (s *survey) tablesOfFixes(ctx context.Context) (ddl.Family, error) {
	tables := slices.Clone(s.report.Tables)
	for _, fk := range s.foreignKeys {
		for _, name := range []sqltext.Name{fk.table.Name, fk.Referenced()} {
			if _, known := tables.Tables().Find(name); known {
				continue
			}
			oid, _, err := catalog.Find(ctx, s.conn.Q, name)
			if err != nil {
				return nil, err
			}
			defs, err := catalog.ReadFamily(ctx, s.conn.Q, oid)
			if err != nil {
				return nil, err
			}
			other := &member{}
			other.setFamily(slices.DeleteFunc(defs, func(def catalog.Table) bool { return tables.HasOID(def.OID) }), len(tables))
			tables = append(tables, other.family...)
		}
	}
	return tables.Where(func(m ddl.Member) bool { return m.Def.Kind != catalog.Foreign }), nil
}
