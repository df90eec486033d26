package readiness

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// A foreign key's actions, as in pg_constraint.
const (
	noAction   = "a"
	restrict   = "r"
	cascade    = "c"
	setNull    = "n"
	setDefault = "d"
)

var actionWords = map[string]string{restrict: "RESTRICT", cascade: "CASCADE", setNull: "SET NULL", setDefault: "SET DEFAULT"}

func clears(action string) bool { return action == setNull || action == setDefault }

func (fk *foreignKey) skipsOnDelete() bool {
	return fk.OnDelete == cascade && fk.from.fires(catalog.OnDelete) || clears(fk.OnDelete) && fk.from.fires(catalog.OnUpdate)
}

func (fk *foreignKey) skipsOnUpdate() bool {
	return (fk.OnUpdate == cascade || clears(fk.OnUpdate)) && fk.from.fires(catalog.OnUpdate)
}

func (m *member) fires(event catalog.Event) bool {
	return slices.ContainsFunc(m.family, func(t catalog.Table) bool {
		return slices.ContainsFunc(t.Triggers, func(trigger catalog.Trigger) bool { return trigger.Fires(event) })
	})
}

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

// tamed returns the foreign key without what a shard must not carry out.
func (fk *foreignKey) tamed() *foreignKey {
	tame := *fk
	tame.ClearedColumns = slices.DeleteFunc(slices.Clone(fk.ClearedColumns), func(name string) bool { return name == fk.from.Key })
	if fk.skipsOnDelete() || clears(fk.OnDelete) && len(tame.ClearedColumns) == 0 {
		tame.OnDelete = noAction
	}
	if fk.skipsOnUpdate() || fk.MovesRowsOnUpdate(fk.from.Key, fk.toReference) {
		tame.OnUpdate = noAction
	}
	return &tame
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
	if fk.OnUpdate != noAction {
		sql += " ON UPDATE " + actionWords[fk.OnUpdate]
	}
	if fk.OnDelete != noAction {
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
