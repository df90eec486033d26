package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// foreignKey is a foreign key that is yet to be added to a distributed table. Both tables have the application's names.
type foreignKey struct {
	catalog.Constraint
	table sqltext.Name
	// ifColumnIsNew says that it belongs to an ADD COLUMN IF NOT EXISTS.
	ifColumnIsNew bool
}

// splitForeignKeys returns the statement without its foreign keys, which may be empty, and those keys.
func (op *operation) splitForeignKeys() (rest string, keys []foreignKey) {
	rest, written := op.SplitForeignKeys()
	for _, w := range written {
		referenced := op.names[w.Table].name
		c := catalog.Constraint{
			Name: w.Name, Kind: catalog.ForeignKey, Valid: !w.NotValid, IsDeferrable: w.Deferrable,
			Columns: w.Columns, ReferencedSchema: referenced.Schema, ReferencedName: referenced.Name, ReferencedColumns: w.ReferencedColumns,
			OnDelete: w.OnDelete, OnUpdate: w.OnUpdate, ClearedColumns: w.ClearedColumns,
		}
		if len(c.ClearedColumns) == 0 {
			c.ClearedColumns = c.Columns
		}
		c.Definition = ddl.ForeignKeyOptions(w.MatchFull, w.Deferrable, w.Deferred)
		keys = append(keys, foreignKey{c, op.names[op.Targets[0]].name, w.IfColumnIsNew})
	}
	return rest, keys
}

// adaptForeignKeys runs a CREATE TABLE or an ALTER TABLE whose foreign keys a shard can enforce only once they are changed, or once
// a local table is distributed. It reports whether the statement is such a one. It then runs in three parts:
//
//  1. The statement without its foreign keys.
//  2. Each local table that those tie to a distributed one joins that one's colocation group.
//  3. The foreign keys, widened where they lack the key.
func (op *operation) adaptForeignKeys(ctx context.Context) (adapted bool, err error) {
	rest, keys := op.splitForeignKeys()
	if len(keys) == 0 || op.asWritten {
		return false, nil
	}
	subject := op.names[op.Targets[0]]
	anchor, err := op.anchorOf(ctx, subject, keys)
	if err != nil || anchor.ID == 0 {
		return false, err
	}
	// This comes first, so that the step has its workers and its hazard even if the rest cannot be rehearsed.
	if err := op.markParentChanged(ctx, anchor); err != nil {
		return true, err
	}
	if !subject.managed() {
		op.warnOfJoin(subject.name, anchor)
	}
	if keys, err = op.withoutExistingColumns(ctx, subject, keys); err != nil {
		return true, err
	}
	op.upcoming = keys
	skipped := op.skipped
	if rest != "" {
		if err := op.runInstead(ctx, rest); err != nil {
			return true, err
		}
	}
	if keys, err = op.joinFamily(ctx, anchor, keys); err != nil {
		return true, err
	}
	if op.rehearsal && !subject.managed() && len(keys) > 0 {
		op.skipped = max(skipped, skippedRenames) // the template has what was skipped of this statement
	}
	for _, key := range keys {
		if err := op.addForeignKey(ctx, key); err != nil {
			return true, err
		}
	}
	return true, nil
}

// anchorOf returns the distributed table whose group the statement's tables must be in, or no table if it can run as written.
func (op *operation) anchorOf(ctx context.Context, subject relation, keys []foreignKey) (none topology.Table, err error) {
	_, creates := op.Command.(script.CreateTable)
	for _, key := range keys {
		to, managed := op.tables.Find(key.Referenced())
		switch {
		case creates && subject.managed(), !subject.managed() && (to.Reference() || !managed), subject.managed() && !subject.sharded():
		case !subject.managed():
			return to, nil
		case !managed:
			return subject.table, nil
		default:
			if _, differs, err := op.adapted(ctx, subject.table, key.Constraint); err != nil || differs {
				return subject.table, err
			}
		}
	}
	return none, nil
}

// withoutExistingColumns leaves out the keys that PostgreSQL would skip along with their columns.
func (op *operation) withoutExistingColumns(ctx context.Context, subject relation, keys []foreignKey) ([]foreignKey, error) {
	if !slices.ContainsFunc(keys, func(key foreignKey) bool { return key.ifColumnIsNew }) {
		return keys, nil
	}
	columns, err := op.q.ListColumnNames(ctx, max(subject.oid, op.templates[subject.table.ID].OID))
	return slices.DeleteFunc(keys, func(key foreignKey) bool {
		return key.ifColumnIsNew && slices.ContainsFunc(columns, func(c queries.ListColumnNamesRow) bool { return c.Name == key.Columns[0] })
	}), err
}

// ruleOf returns a foreign key as the rules see it, with the template of the table that it points at.
func (s *session) ruleOf(ctx context.Context, from topology.Table, c catalog.Constraint) (rules.ForeignKey, catalog.Table, error) {
	to, managed := s.tables.Find(c.Referenced())
	if !managed {
		if to, managed = s.tableOf(c.Referenced()); !managed {
			return rules.ForeignKey{Constraint: c, FromKey: from.Key}, catalog.Table{}, nil
		}
	}
	defs, err := s.readTemplates(ctx, topology.Tables{to})
	if err != nil {
		return rules.ForeignKey{}, catalog.Table{}, err
	}
	c.ReferencedColumns = referencedColumns(c, defs[0].Def, to.Key)
	return rules.ForeignKey{Constraint: c, FromKey: from.Key, ToKey: to.Key, ToReference: to.Reference(), Colocated: from.GroupID == to.GroupID}, defs[0].Def, nil
}

// referencedColumns returns the columns that a foreign key points at. If it lists none, and has one fewer than the primary key, it
// means that key as it was before it was widened.
func referencedColumns(c catalog.Constraint, referenced catalog.Table, key string) []string {
	if len(c.ReferencedColumns) > 0 {
		return c.ReferencedColumns
	}
	primary := referenced.PrimaryKey().Columns
	if len(primary) == len(c.Columns)+1 {
		return slices.DeleteFunc(slices.Clone(primary), func(column string) bool { return column == key })
	}
	return primary
}

// adapted returns a foreign key with the columns that it points at, and reports whether a shard needs it in another form.
func (op *operation) adapted(ctx context.Context, from topology.Table, c catalog.Constraint) (fk rules.ForeignKey, differs bool, err error) {
	fk, _, err = op.ruleOf(ctx, from, c)
	if err != nil || len(fk.Columns) != len(fk.ReferencedColumns) {
		return fk, false, err
	}
	// A script can be edited, and a framework's SQL cannot.
	return fk, fk.CanWiden() || fk.Violations().Has(rules.Deferred) && (op.isNew(from) || op.client != nil), nil
}

// addForeignKey adds a foreign key between distributed tables, under the name that it would have had as written.
func (op *operation) addForeignKey(ctx context.Context, key foreignKey) error {
	from, _ := op.tables.Find(key.table)
	fk, differs, err := op.adapted(ctx, from, key.Constraint)
	if err == nil && fk.Name == "" {
		fk.Name, err = op.chooseName(ctx, from, fk.Columns)
	}
	if err != nil {
		return err
	}
	added, actions := fk.Constraint, []string(nil)
	switch {
	case differs && fk.ToReference:
		added.Definition = strings.Replace(added.Definition, " INITIALLY DEFERRED", "", 1)
	case differs:
		added = fk.Widened()
		if actions, err = op.nullCheck(ctx, from, fk); err != nil {
			return err
		}
	}
	if added.Definition = ddl.PrintForeignKey(added); !added.Valid {
		added.Definition += " NOT VALID"
	}
	sql := ddl.Alter(from.Name, false, append(actions, ddl.AddConstraint(added))...)[0]
	if differs {
		op.warnOfForeignKey(from, fk, sql)
	}
	inner, err := op.inner(sql)
	if err != nil {
		return err
	}
	inner.asWritten = true
	if err := op.runInner(ctx, inner); err != nil {
		return err
	}
	return op.exec(ctx, ddl.ConstraintComments(ddl.Template(from), []catalog.Constraint{added})...)
}

// nullCheck returns the actions that keep a wide foreign key from passing over rows with NULLs.
func (op *operation) nullCheck(ctx context.Context, from topology.Table, fk rules.ForeignKey) ([]string, error) {
	defs, err := op.readTemplates(ctx, topology.Tables{from})
	if err != nil {
		return nil, err
	}
	key, _ := defs[0].Def.Column(from.Key)
	name, condition := fk.NullCheck(!key.NotNull)
	if condition == "" {
		return nil, nil
	}
	check := ddl.CheckConstraintOf(name, condition)
	if !fk.Valid {
		check = ddl.Unvalidated(check)
	}
	// Dropping a foreign key leaves its check.
	if defs[0].HasConstraint(name) {
		return []string{ddl.DropConstraint(name), ddl.AddConstraint(check)}, nil
	}
	return []string{ddl.AddConstraint(check)}, nil
}

// dropNullChecks drops the checks that came with the foreign keys that a gateway's client has dropped, since it knows nothing of them.
func (a *alteration) dropNullChecks(ctx context.Context) error {
	if a.client == nil || len(a.after) == 0 {
		return nil
	}
	for _, key := range a.before[0].Def.ForeignKeys() {
		check, _ := rules.ForeignKey{Constraint: key}.NullCheck(false)
		if a.after[0].HasConstraint(key.Name) || !a.after[0].HasConstraint(check) {
			continue
		}
		if err := a.runInstead(ctx, ddl.Table.Alter(a.table.Name, ddl.DropConstraint(check))); err != nil {
			return err
		}
	}
	return nil
}

func (op *operation) chooseName(ctx context.Context, table topology.Table, columns []string) (string, error) {
	for number := 0; ; number++ {
		name := ddl.ForeignKeyName(table.Name.Name, columns, number)
		taken, err := op.q.ConstraintNameTaken(ctx, queries.ConstraintNameTakenParams{Name: name, Schemas: []string{table.Name.Schema, ddl.Template(table).Schema}})
		if err != nil {
			return "", fmt.Errorf("choose a name for a foreign key of %s: %w", table.Name, err)
		}
		if !taken {
			return name, nil
		}
	}
}

func (op *operation) warnOfForeignKey(from topology.Table, fk rules.ForeignKey, sql string) {
	change := fmt.Sprintf("adds key %s to foreign key %s of %s, so a row can refer only to one with the same key.", sqltext.Ident(from.Key), sqltext.Ident(fk.Name), from.Name)
	if fk.ToReference {
		change = fmt.Sprintf("checks foreign key %s of %s after each statement, and not at commit, since it points at a reference table.", sqltext.Ident(fk.Name), from.Name)
	}
	op.warnOfRewrite(HazardWidenedKey, from.Name, joinStatements(sql), "%s", change)
}
