package readiness

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// nullProbeRows bounds the search for a NULL key.
const nullProbeRows = 200_000

var constraintWords = map[string]string{
	catalog.PrimaryKey: "Primary key", catalog.Unique: "Unique constraint", catalog.Exclusion: "Exclusion constraint", "": "Unique index",
}

// narrowIndex is a unique index, or an exclusion constraint's, that lacks the key: no one shard can enforce it.
type narrowIndex struct {
	*member
	table catalog.Table
	index catalog.Index
	// constraint is zero for an index that belongs to none.
	constraint catalog.Constraint
}

func (m *member) narrowIndexes() []narrowIndex {
	var narrow []narrowIndex
	for _, t := range definitions(m) {
		for _, index := range t.Indexes {
			c, _ := t.ConstraintOf(index)
			if rules.LacksKey(t, index, m.Key) && !index.Inherited && (index.Valid || t.Kind == catalog.Partitioned) {
				narrow = append(narrow, narrowIndex{m, t, index, c})
			}
		}
	}
	return narrow
}

// checkUniqueness refuses the unique indexes that lack the key. It also stores each fix in the foreign keys that reference the index.
func (s *survey) checkUniqueness(ctx context.Context) error {
	for _, m := range s.sharded() {
		if m.keyType == "" {
			continue
		}
		for _, narrow := range m.narrowIndexes() {
			if err := s.refuseNarrowIndex(ctx, narrow); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *survey) refuseNarrowIndex(ctx context.Context, narrow narrowIndex) error {
	views, err := s.conn.Q.ListViewsGroupedBy(ctx, narrow.constraint.OID)
	if err != nil {
		return err
	}
	for _, view := range views {
		s.refuse(verdict.Problemf("grouped_view", "View %s groups by the primary key of %s, which cannot be widened while it does. "+
			"Replace the view first, with one whose GROUP BY lists every column that it selects from that table.", view, narrow.table.Name))
	}
	column, _ := narrow.table.Column(narrow.Key)
	w := widening{narrowIndex: narrow, nullable: !column.NotNull, losesUniqueness: !s.keepsUniqueness(narrow), ofTenants: isTenantTable(narrow.table, narrow.Key)}
	if w.nullable && w.primary() {
		w.hasNulls, err = s.exists(ctx, fmt.Sprintf("SELECT FROM (SELECT %[1]s FROM %s LIMIT %d) AS probed WHERE %[1]s IS NULL",
			sqltext.Ident(w.Key), w.table.Name, nullProbeRows))
		if err != nil {
			return err
		}
	}
	w.referencing = slices.DeleteFunc(slices.Clone(s.foreignKeys), func(fk *foreignKey) bool { return !narrow.backs(fk) })
	for _, fk := range w.referencing {
		if !fk.canWiden() || !w.mayHaveNullKey(fk) {
			continue
		}
		probed := sqltext.Idents(append(slices.Clone(fk.Columns), fk.from.Key))
		fk.hasNullKeys, err = s.exists(ctx, fmt.Sprintf("SELECT FROM (SELECT %s FROM %s LIMIT %d) AS probed WHERE %s", probed, fk.table.Name, nullProbeRows, fk.rule().NullKeyCondition()))
		if err != nil {
			return err
		}
	}
	p := w.problem()
	if len(views) > 0 {
		s.failing[p.Fix] = "View " + views[0] + " groups by the key. Replace that view first."
	}
	for _, fk := range w.referencing {
		fk.widening = p.Fix
	}
	s.refuse(p)
	return nil
}

// keepsUniqueness reports whether the wide index will in effect forbid all that the narrow one does.
func (s *survey) keepsUniqueness(n narrowIndex) bool {
	return rules.HasGeneratedID(n.table, n.index.Columns) || slices.ContainsFunc(s.foreignKeys, func(fk *foreignKey) bool {
		return fk.from == n.member && fk.to != nil && fk.rule().ImpliesKey(n.index, fk.to.root())
	})
}

// isTenantTable reports whether a table has one row for each key.
func isTenantTable(def catalog.Table, key string) bool {
	return slices.Equal(def.PrimaryKey().Columns, []string{key})
}

// backs reports whether a foreign key may depend on the index, or on a partition's part of it.
func (n narrowIndex) backs(fk *foreignKey) bool {
	return !n.index.Partial &&
		slices.Contains(n.family.Subtree(n.table.Name).Names(), fk.Referenced()) &&
		slices.Equal(slices.Sorted(slices.Values(fk.ReferencedColumns)), slices.Sorted(slices.Values(n.index.Columns)))
}

func (w widening) problem() verdict.Problem {
	key, code := sqltext.Ident(w.Key), "unique_without_key"
	if w.constraint.Kind == catalog.Exclusion {
		code = "exclusion_without_key"
	}
	sentences := []string{
		fmt.Sprintf("%s %s of %s does not include %s, so no one shard can enforce it.",
			constraintWords[w.constraint.Kind], sqltext.Ident(w.index.Name), w.table.Name, key),
	}
	sentences = append(sentences, w.describeLoss(), "An ON CONFLICT that lists the columns must list "+key+" too.")
	if w.primary() && len(w.index.Columns) == 1 {
		sentences = append(sentences, fmt.Sprintf("GROUP BY %s will no longer cover the other columns, and ActiveRecord will need self.primary_key = %q.",
			sqltext.Ident(w.index.Columns[0]), w.index.Columns[0]))
	}
	switch {
	case w.excludes() && !w.allowsSeveralColumns():
		return verdict.Problemf(code, "%s Its index method takes only one column, so it can only be dropped.", sentences[0]).
			WithFix(lossyFix("an exclusion constraint", dropConstraint(w.table.Name, w.index.Name)))
	case w.excludes():
		sentences = append(sentences, "PostgreSQL cannot build this index concurrently, so the table is blocked meanwhile.")
	case w.losesPrimaryKey():
		sentences = append(sentences, "Since "+key+" holds NULLs, it becomes a unique constraint.")
	case w.forbidsNulls():
		sentences = append(sentences, "It also makes "+key+" NOT NULL.")
	}
	for _, fk := range w.referencing {
		sentences = append(sentences, fmt.Sprintf("Foreign key %s of %s %s.", sqltext.Ident(fk.Name), fk.table.Name, w.describeEffect(fk)))
	}
	return verdict.Problemf(code, "%s", strings.Join(sentences, " ")).WithFix(w.fix())
}

func (w widening) describeLoss() string {
	key, columns := sqltext.Ident(w.Key), "values in it"
	if !slices.Contains(w.index.Columns, "") {
		columns = sqltext.Idents(w.index.Columns)
	}
	switch {
	case !w.losesUniqueness:
		return "The fix adds " + key + ". Generated ids stay unique."
	case w.ofTenants:
		return fmt.Sprintf("The fix adds %s, which gives up uniqueness across tenants, and so all of it: any two rows may then have the same %s. "+
			"Make %s a reference table instead, which keeps it.", key, columns, w.table.Name)
	}
	return fmt.Sprintf("The fix adds %s, which gives up uniqueness across tenants: rows that differ in %[1]s may then have the same %s.", key, columns)
}
