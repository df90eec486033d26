package readiness

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/catalog"
	"github.com/shardhelm/shardhelm/internal/sqltext"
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
	for _, t := range m.family {
		for _, index := range t.Indexes {
			c, _ := t.ConstraintOf(index)
			lacks := index.IsUnique && !slices.Contains(index.Columns, m.Key) || c.Kind == catalog.Exclusion && !c.Separates(m.Key)
			if lacks && !index.Inherited && (index.Valid || t.Kind == catalog.Partitioned) {
				narrow = append(narrow, narrowIndex{m, t, index, c})
			}
		}
	}
	return narrow
}

// checkUniqueness refuses narrow indexes. It leaves their fixes with the foreign keys that point at them.
func (s *survey) checkUniqueness(ctx context.Context) error {
	for _, m := range s.sharded() {
		if m.keyType == "" {
			continue
		}
		for _, narrow := range m.narrowIndexes() {
			w := widening{narrowIndex: narrow}
			if column, _ := w.table.Column(m.Key); !column.NotNull {
				var err error
				w.nullable = true
				w.hasNulls, err = s.exists(ctx, fmt.Sprintf("SELECT FROM (SELECT %[1]s FROM %s LIMIT %d) AS probed WHERE %[1]s IS NULL",
					sqltext.Ident(m.Key), w.table.Name, nullProbeRows))
				if err != nil {
					return err
				}
			}
			w.pointing = slices.DeleteFunc(slices.Clone(s.foreignKeys), func(fk *foreignKey) bool { return !narrow.serves(fk) })
			p := w.problem()
			for _, fk := range w.pointing {
				fk.widening = p.Fix
			}
			s.refuse(p)
		}
	}
	return nil
}

// serves reports whether a foreign key may rest on the index, or on a partition's part of it.
func (n narrowIndex) serves(fk *foreignKey) bool {
	return !n.index.Partial &&
		slices.ContainsFunc(n.below(n.table), func(t catalog.Table) bool { return t.Name == fk.Referenced() }) &&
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
		"The fix adds " + key + ": rows that differ in it will no longer conflict.",
	}
	switch {
	case w.excludes() && !w.hasSeveralColumns():
		return verdict.Problemf(code, "%s Its index method takes only one column, so it can only be dropped.", sentences[0]).
			WithFix(giveUp("an exclusion constraint", dropConstraint(w.table.Name, w.index.Name)))
	case w.excludes():
		sentences = append(sentences, "PostgreSQL cannot build this index concurrently, so the table is blocked meanwhile.")
	case w.demoted():
		sentences = append(sentences, "Since "+key+" holds NULLs, it becomes a unique constraint.")
	case w.forbidsNulls():
		sentences = append(sentences, "It also makes "+key+" NOT NULL.")
	}
	for _, fk := range w.pointing {
		fate := "dropped"
		if fk.canWiden() {
			fate = "widened with it"
		}
		sentences = append(sentences, fmt.Sprintf("Foreign key %s of %s is %s.", sqltext.Ident(fk.Name), fk.table.Name, fate))
	}
	return verdict.Problemf(code, "%s", strings.Join(sentences, " ")).WithFix(w.fix())
}
