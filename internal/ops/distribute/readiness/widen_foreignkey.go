package readiness

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// widenForeignKey makes a fix replace a foreign key with one that has both keys, and returns what that gives up.
// The old one is dropped only once the rows are known to satisfy the new one.
func (w widening) widenForeignKey(f *fix, fk *foreignKey) (losses []string) {
	wide := fk.widened().withoutUnsafeActions()
	if wide.OnDelete != fk.OnDelete || wide.OnUpdate != fk.OnUpdate {
		losses = append(losses, lossComment("a foreign key's action"))
	}
	if fk.hasNullKeys {
		losses = append(losses, lossComment("checking, and cascading to, the rows whose key is NULL"))
	}
	w.addNullCheck(f, fk)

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
	// A provisional key is validated while the old one exists. It cannot just be renamed afterwards, since it may depend on the old index.
	var provisional fix
	wide.Name = fk.provisionalName()
	wide.add(&provisional)
	f.addChecks, f.validateChecks = slices.Concat(f.addChecks, fk.dropProvisional(), provisional.swap), append(f.validateChecks, provisional.validate...)
	f.swap = append(fk.dropProvisional(), f.swap...)
	return losses
}

// validatesUnderLock reports whether the wide index exists only from the swap on, so that no foreign key can be validated earlier.
func (w widening) validatesUnderLock() bool {
	return w.table.Kind == catalog.Partitioned || w.excludes()
}

func (fk *foreignKey) provisionalName() string { return sqltext.Suffixed(fk.Name, "_wide") }

func (fk *foreignKey) dropProvisional() []string {
	if !fk.canWiden() {
		return nil
	}
	var statements []string
	for _, leaf := range ordinaryTables(fk.from.family.Subtree(fk.table.Name)) {
		statements = append(statements, dropConstraint(leaf.Name, fk.provisionalName()))
	}
	return statements
}

// mayHaveNullKey reports whether the foreign key's table can have rows with a NULL key after the fix. A wide foreign key ignores those.
func (w widening) mayHaveNullKey(fk *foreignKey) bool {
	key, _ := fk.table.Column(fk.from.Key)
	return !key.NotNull && fk.Enforced() && (fk.table.OID != w.table.OID || !w.forbidsNulls())
}

func (w widening) addNullCheck(f *fix, fk *foreignKey) {
	if name, condition := fk.rule().NullCheck(w.mayHaveNullKey(fk) && !fk.hasNullKeys); condition != "" {
		f.addCheck(fk.table.Name, name, condition, fk.Valid)
	}
}

// describeEffect says what the fix does to a foreign key that depends on the index. The words follow that key's name in a sentence.
func (w widening) describeEffect(fk *foreignKey) string {
	if !fk.canWiden() {
		return "is dropped"
	}
	fate, key := "is widened with it", sqltext.Ident(fk.from.Key)
	if safe := fk.widened().withoutUnsafeActions(); safe.OnDelete != fk.OnDelete || safe.OnUpdate != fk.OnUpdate {
		fate += ", and loses an action that would change the key or skip the table's triggers"
	}
	switch {
	case fk.hasNullKeys:
		fate += ". It no longer checks, or cascades to, the rows whose " + key + " is NULL; fill that column in first to keep it for them"
	case w.mayHaveNullKey(fk):
		fate += ". A new check keeps " + key + " from being NULL in a row that refers to another"
	}
	if w.validatesUnderLock() && fk.Valid {
		fate += ". Both tables are blocked while it is validated"
	}
	return fate
}
