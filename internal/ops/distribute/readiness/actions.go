package readiness

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
)

func (m *member) fires(event catalog.Event) bool {
	return slices.ContainsFunc(m.family, func(t ddl.Member) bool {
		return slices.ContainsFunc(t.Def.Triggers, func(trigger catalog.Trigger) bool { return trigger.Fires(event) })
	})
}

// rule returns the foreign key as the rules see it. All sharded members of one job are colocated.
func (fk *foreignKey) rule() rules.ForeignKey {
	rule := rules.ForeignKey{Constraint: fk.Constraint, ToReference: fk.toReference, Colocated: true}
	if fk.to != nil {
		rule.ToKey = fk.to.Key
	}
	if fk.from != nil {
		rule.FromKey = fk.from.Key
		for _, event := range []catalog.Event{catalog.OnDelete, catalog.OnUpdate} {
			if fk.from.fires(event) {
				rule.Triggers |= event
			}
		}
	}
	return rule
}

func (fk *foreignKey) violates(some rules.Violations) bool { return fk.rule().Violations().Has(some) }

func (fk *foreignKey) widened() *foreignKey {
	wide := *fk
	wide.Constraint = fk.rule().Widened()
	return &wide
}

// withoutUnsafeActions returns the foreign key without the actions that a shard must not carry out.
func (fk *foreignKey) withoutUnsafeActions() *foreignKey {
	safe := *fk
	safe.Constraint = fk.rule().WithoutUnsafeActions()
	return &safe
}

// add makes a fix create the foreign key without blocking writes. Before PostgreSQL 18 a partitioned table cannot have a NOT VALID foreign
// key, so its partitions get theirs first.
func (fk *foreignKey) add(f *fix) {
	definition := ddl.PrintForeignKey(fk.Constraint)
	for _, leaf := range ordinaryTables(fk.from.family.Subtree(fk.table.Name)) {
		f.swap = append(f.swap, addConstraint(leaf.Name, fk.Name, definition+" NOT VALID"))
		if fk.Valid || fk.table.Kind == catalog.Partitioned && fk.Enforced() {
			f.validate = append(f.validate, ddl.Table.Alter(leaf.Name, ddl.ValidateConstraint(fk.Name)))
		}
	}
	if fk.table.Kind == catalog.Partitioned {
		f.adopt = append(f.adopt, addConstraint(fk.table.Name, fk.Name, definition))
	}
	f.adopt = append(f.adopt, ddl.ConstraintComments(fk.table.Name, []catalog.Constraint{fk.Constraint})...)
}
