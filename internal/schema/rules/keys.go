// Package rules says what a sharded table may have, and which workers can hold it. Both distributing a table and changing its schema use these
// rules, so the two cannot disagree. Each writes its own messages.
package rules

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
)

// LacksKey reports whether one of def's indexes lets rows with different keys conflict, which no single shard can enforce.
func LacksKey(def catalog.Table, index catalog.Index, key string) bool {
	constraint, _ := def.ConstraintOf(index)
	if constraint.Kind != catalog.Exclusion {
		return index.IsUnique && !slices.Contains(index.Columns, key)
	}
	for i, column := range constraint.Columns {
		if column == key && constraint.Operators[i] == "=" {
			return false
		}
	}
	return true
}

// ForeignKey is a foreign key from or to a sharded table.
type ForeignKey struct {
	catalog.Constraint
	// FromKey and ToKey are the keys of the two tables. Each is empty unless its table is sharded.
	FromKey, ToKey string
	// ToReference says that it points at a reference table, and Colocated that both tables are in one group.
	ToReference, Colocated bool
	// Triggers holds the events for which the referencing table has an enabled trigger.
	Triggers catalog.Event
}

// Violations is a set of reasons why a shard cannot have a foreign key.
type Violations int

const (
	// FromLocal says that a table on the coordinator points at rows on the workers.
	FromLocal Violations = 1 << iota
	// ToLocal says that it points at a table which the workers do not have.
	ToLocal
	// NotColocated says that the two tables are in different groups.
	NotColocated
	// KeysUnmatched says that it does not match the one table's key with the other's.
	KeysUnmatched
	// ClearsKey says that an action sets the key to NULL or to its default, which would leave rows on the wrong shard.
	ClearsKey
	// CascadesKey says that an update of a reference table changes the key, with the same result.
	CascadesKey
	// SkipsTriggers says that an action changes rows on the shards, where the table's triggers do not fire.
	SkipsTriggers
	// Deferred says that it points at a reference table and is checked at commit. A delete that one worker refuses would then stay on the others.
	Deferred

	// CrossesShards holds the reasons for which a row and the row that it points at may be on different nodes.
	CrossesShards = FromLocal | ToLocal | NotColocated | KeysUnmatched
)

// Has reports whether the set has any of some violations.
func (v Violations) Has(some Violations) bool { return v&some != 0 }

// Violations returns all that is wrong with the foreign key.
func (fk ForeignKey) Violations() (found Violations) {
	if fk.FromKey == "" {
		return FromLocal
	}
	toSharded := fk.ToKey != ""
	for violation, holds := range map[Violations]bool{
		ToLocal:       !toSharded && !fk.ToReference,
		NotColocated:  toSharded && !fk.Colocated,
		KeysUnmatched: toSharded && !fk.References(fk.FromKey, fk.ToKey),
		ClearsKey:     catalog.ClearsColumns(fk.OnDelete) && slices.Contains(fk.ClearedColumns, fk.FromKey) || fk.clearsKeyOnUpdate(),
		CascadesKey:   fk.cascadesKey(),
		SkipsTriggers: fk.TriggerEvents()&fk.Triggers != 0,
		Deferred:      fk.ToReference && fk.Deferred(),
	} {
		if holds {
			found |= violation
		}
	}
	return found
}

func (fk ForeignKey) clearsKeyOnUpdate() bool {
	return catalog.ClearsColumns(fk.OnUpdate) && slices.Contains(fk.Columns, fk.FromKey)
}

// cascadesKey reports whether an update of a reference table changes the key. Between colocated tables a cascade is safe: the new key has
// passed the referenced shard's hash check, so it belongs on the shard where the row is.
func (fk ForeignKey) cascadesKey() bool {
	return fk.ToReference && fk.OnUpdate == catalog.Cascade && slices.Contains(fk.Columns, fk.FromKey)
}

// WithoutUnsafeActions returns the constraint without the actions that a shard must not carry out. Its Definition is left as it was.
func (fk ForeignKey) WithoutUnsafeActions() catalog.Constraint {
	safe := fk.Constraint
	safe.ClearedColumns = slices.DeleteFunc(slices.Clone(fk.ClearedColumns), func(column string) bool { return column == fk.FromKey })
	onDelete, onUpdate := catalog.Constraint{OnDelete: fk.OnDelete}, catalog.Constraint{OnUpdate: fk.OnUpdate}
	if onDelete.TriggerEvents()&fk.Triggers != 0 || catalog.ClearsColumns(fk.OnDelete) && len(safe.ClearedColumns) == 0 {
		safe.OnDelete = catalog.NoAction
	}
	if onUpdate.TriggerEvents()&fk.Triggers != 0 || fk.clearsKeyOnUpdate() || fk.cascadesKey() {
		safe.OnUpdate = catalog.NoAction
	}
	return safe
}
