package readiness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// widenForeignKey makes a fix replace a foreign key with one that has both keys, and returns what that gives up.
// The old one is dropped only once the rows are known to satisfy the new one.
func (w widening) widenForeignKey(f *fix, fk *foreignKey) (losses []string) {
	wide := fk.widened().withoutUnsafeActions()
	if wide.OnDelete != fk.OnDelete || wide.OnUpdate != fk.OnUpdate {
		losses = append(losses, givesUp("a foreign key's action"))
	}
	if fk.keylessRows {
		losses = append(losses, givesUp("checking, and cascading to, the rows whose key is NULL"))
	}
	w.keepNullRules(f, fk)

	var replacement fix
	wide.add(&replacement)
	f.swap, f.adopt = append(f.swap, replacement.swap...), append(f.adopt, replacement.adopt...)
	if w.validatesUnderLock() {
		f.swap = append(f.swap, replacement.validate...)
		return losses
	}
	f.validate = append(f.validate, replacement.validate...)
	if len(replacement.validate) == 0 {
		return losses
	}
	// A trial key is validated beside the old one. It cannot simply take the old one's name, since it may rest on the index that goes.
	var trial fix
	wide.Name = fk.trialName()
	wide.add(&trial)
	f.mark, f.prove = slices.Concat(f.mark, fk.dropTrial(), trial.swap), append(f.prove, trial.validate...)
	f.swap = append(fk.dropTrial(), f.swap...)
	return losses
}

// validatesUnderLock reports whether the wide index exists only from the swap on, so that no key can rest on it earlier.
func (w widening) validatesUnderLock() bool {
	return w.table.Kind == catalog.Partitioned || w.excludes()
}

func (fk *foreignKey) trialName() string { return sqltext.Suffixed(fk.Name, "_wide") }

func (fk *foreignKey) dropTrial() []string {
	if !fk.canWiden() {
		return nil
	}
	var statements []string
	for _, leaf := range leaves(fk.from.below(fk.table)) {
		statements = append(statements, dropConstraint(leaf.Name, fk.trialName()))
	}
	return statements
}

// mayLackKey reports whether the foreign key's table can have rows with a NULL key after the fix. A wide foreign key ignores those.
func (w widening) mayLackKey(fk *foreignKey) bool {
	key, _ := fk.table.Column(fk.from.Key)
	return !key.NotNull && fk.enforced() && (fk.table.OID != w.table.OID || !w.forbidsNulls())
}

// keyless is true of the rows that a foreign key checks now, and would ignore once it is wide.
func (fk *foreignKey) keyless() string {
	return fmt.Sprintf("%s IS NULL AND num_nulls(%s) = 0", sqltext.Ident(fk.from.Key), sqltext.Idents(fk.Columns))
}

// keepNullRules adds a check for what the foreign key forbade of rows with NULLs, and its wide form does not.
func (w widening) keepNullRules(f *fix, fk *foreignKey) {
	var rules []string
	if w.mayLackKey(fk) && !fk.keylessRows {
		rules = append(rules, "NOT ("+fk.keyless()+")")
	}
	if len(fk.Columns) > 1 && fk.enforced() && strings.Contains(fk.Definition, matchFull) {
		rules = append(rules, fmt.Sprintf("num_nulls(%s) IN (0, %d)", sqltext.Idents(fk.Columns), len(fk.Columns)))
	}
	if len(rules) == 0 {
		return
	}
	name := sqltext.Suffixed(fk.Name, "_nulls")
	f.mark = append(f.mark, dropConstraint(fk.table.Name, name),
		alterTable(fk.table.Name, "ADD CONSTRAINT "+sqltext.Ident(name)+" CHECK ("+strings.Join(rules, " AND ")+") NOT VALID"))
	if fk.Valid {
		f.prove = append(f.prove, alterTable(fk.table.Name, "VALIDATE CONSTRAINT "+sqltext.Ident(name)))
	}
}

// fateOf says, after its name, what the fix does to a foreign key that rests on the index.
func (w widening) fateOf(fk *foreignKey) string {
	if !fk.canWiden() {
		return "is dropped"
	}
	fate, key := "is widened with it", sqltext.Ident(fk.from.Key)
	if tame := fk.widened().withoutUnsafeActions(); tame.OnDelete != fk.OnDelete || tame.OnUpdate != fk.OnUpdate {
		fate += ", and loses an action that would change the key or skip the table's triggers"
	}
	switch {
	case fk.keylessRows:
		fate += ". It no longer checks, or cascades to, the rows whose " + key + " is NULL; fill that column in first to keep it for them"
	case w.mayLackKey(fk):
		fate += ". A new check keeps " + key + " from being NULL in a row that refers to another"
	}
	if w.validatesUnderLock() && fk.Valid {
		fate += ". Both tables are blocked while it is validated"
	}
	return fate
}
