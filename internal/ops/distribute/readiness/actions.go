package readiness

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

var actionWords = map[string]string{catalog.Restrict: "RESTRICT", catalog.Cascade: "CASCADE", catalog.SetNull: "SET NULL", catalog.SetDefault: "SET DEFAULT"}

func clears(action string) bool { return action == catalog.SetNull || action == catalog.SetDefault }

func (m *member) fires(event catalog.Event) bool {
	return slices.ContainsFunc(m.family, func(t catalog.Table) bool {
		return slices.ContainsFunc(t.Triggers, func(trigger catalog.Trigger) bool { return trigger.Fires(event) })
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

// widened returns the foreign key with both keys added. It is no longer MATCH
// FULL, which would forbid a NULL beside the key.
func (fk *foreignKey) widened() *foreignKey {
	wide := *fk
	wide.Columns = append(slices.Clone(fk.Columns), fk.from.Key)
	wide.ReferencedColumns = append(slices.Clone(fk.ReferencedColumns), fk.to.Key)
	wide.Definition = strings.Replace(fk.Definition, matchFull, ")", 1)
	return &wide
}

const matchFull = ") MATCH FULL"

// withoutUnsafeActions returns the foreign key without what a shard must not carry out.
func (fk *foreignKey) withoutUnsafeActions() *foreignKey {
	safe := *fk
	safe.Constraint = fk.rule().WithoutUnsafeActions()
	return &safe
}

// add makes a fix create the foreign key without blocking writes. Before
// PostgreSQL 18 a partitioned table takes none that is NOT VALID, so its
// partitions get theirs first.
func (fk *foreignKey) add(f *fix) {
	name := sqltext.Ident(fk.Name)
	add := "ADD CONSTRAINT " + name + " " + fk.definition()
	for _, leaf := range leaves(fk.from.below(fk.table)) {
		f.swap = append(f.swap, alterTable(leaf.Name, add+" NOT VALID"))
		if fk.Valid || fk.table.Kind == catalog.Partitioned && fk.enforced() {
			f.validate = append(f.validate, alterTable(leaf.Name, "VALIDATE CONSTRAINT "+name))
		}
	}
	if fk.table.Kind == catalog.Partitioned {
		f.adopt = append(f.adopt, alterTable(fk.table.Name, add))
	}
	f.adopt = append(f.adopt, keepComment("CONSTRAINT "+name+" ON "+fk.table.Name.String(), fk.Comment)...)
}

func (fk *foreignKey) definition() string {
	sql := "FOREIGN KEY (" + sqltext.Idents(fk.Columns) + ") REFERENCES " + fk.Referenced().String() + " (" + sqltext.Idents(fk.ReferencedColumns) + ")"
	if strings.Contains(fk.Definition, matchFull) {
		sql += " MATCH FULL"
	}
	if fk.OnUpdate != catalog.NoAction {
		sql += " ON UPDATE " + actionWords[fk.OnUpdate]
	}
	if fk.OnDelete != catalog.NoAction {
		sql += " ON DELETE " + actionWords[fk.OnDelete]
	}
	if clears(fk.OnDelete) {
		sql += " (" + sqltext.Idents(fk.ClearedColumns) + ")"
	}
	if sql += deferral(fk.Definition); !fk.enforced() {
		sql += notEnforced
	}
	return sql
}

const notEnforced = " NOT ENFORCED"

func (fk *foreignKey) enforced() bool { return !strings.HasSuffix(fk.Definition, notEnforced) }
