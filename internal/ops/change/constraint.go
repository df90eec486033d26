package change

import (
	"context"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// additions returns what the statement added. A change of type creates a column's constraints and indexes again, but those do not count,
// since each shard does the same by itself.
func (a *alteration) additions() additions {
	return additionsBetween(a.before, a.after, func(former ddl.Member, name string) bool {
		c, _ := former.Constraint(name)
		dropped := a.cmd.Does(script.DropConstraint, name) ||
			slices.ContainsFunc(c.Columns, func(column string) bool { return a.cmd.Does(script.DropColumn, column) })
		return a.cmd.Has(script.RetypeColumn, script.AlterColumn) && !dropped
	})
}

// checkAdditions refuses constraints and indexes that no single shard could enforce. A suggested fix starts with the SQL in first.
func (op *operation) checkAdditions(ctx context.Context, added additions, first string) error {
	for _, n := range slices.Backward(added.indexes) {
		if err := n.check(first); err != nil {
			return err
		}
	}
	for _, c := range added.foreignKeys {
		events, err := op.triggerEvents(ctx, added.to)
		if err != nil {
			return err
		}
		if err := op.checkForeignKey(added.to, c, events); err != nil {
			return err
		}
	}
	return nil
}

func (n newIndex) check(first string) error {
	table, key := n.def.Table, sqltext.Ident(n.def.Key)
	c, owned := n.def.Def.ConstraintOf(n.index)
	if table.Reference() || !rules.LacksKey(n.def.Def, n.index, table.Key) {
		return nil
	}
	widened := "(" + key + ", "
	if c.Kind == catalog.Exclusion {
		widened = "(" + key + " WITH =, "
	}
	var fix, columns string
	if owned {
		c.Definition = strings.Replace(c.Definition, "(", widened, 1)
		fix, columns = ddl.Table.Alter(table.Name, ddl.AddUnnamedConstraint(c)), c.Definition
	} else {
		n.index.Body = strings.Replace(n.index.Body, "(", widened, 1)
		fix, columns = ddl.CreateIndex(table.Name, n.index), n.index.Body
	}
	_, columns, _ = strings.Cut(columns, "(")
	return verdict.Problemf("unique_without_key",
		"each shard of %s sees only its own rows, so %s must include the key %s to be enforced, as in (%s.",
		table.Name, sqltext.Ident(n.index.Name), key, columns,
	).WithFix(first + joinStatements(fix)).Err()
}

func (op *operation) checkForeignKey(from topology.Table, c catalog.Constraint, triggers catalog.Event) error {
	to, _ := op.tableOf(c.Referenced())
	refuse := func(reason string) error {
		return refusef("foreign_key", "no worker could enforce %s, from %s to %s: %s", sqltext.Ident(c.Name), from.Name, to.Name, reason)
	}
	fk := rules.ForeignKey{
		Constraint: c, FromKey: from.Key, ToKey: to.Key, ToReference: to.Reference(), Colocated: from.GroupID == to.GroupID, Triggers: triggers,
	}
	switch found := fk.Violations(); {
	case found.Has(rules.ClearsKey):
		return refuse("its action would change the key. List the other columns after ON DELETE SET NULL.")
	case found.Has(rules.CascadesKey) && !c.Inherited:
		return refusef("foreign_key_action", "the action of foreign key %s would change key %s of %s, and leave rows on the wrong shard. "+
			"Leave out ON UPDATE CASCADE.", sqltext.Ident(c.Name), sqltext.Ident(from.Key), from.Name)
	case found.Has(rules.Deferred):
		return refuse("checked at commit, a delete that one worker refuses would stay on the others. Leave out INITIALLY DEFERRED.")
	case found.Has(rules.NotColocated):
		return refuse("the two tables are not colocated.")
	case found.Has(rules.KeysUnmatched):
		return refuse("it must match key " + sqltext.Ident(from.Key) + " with key " + sqltext.Ident(to.Key) + ".")
	case found.Has(rules.SkipsTriggers):
		return skippedTriggersRefusal(from, c)
	}
	return nil
}

// checkDeferrals checks the foreign keys that ALTER CONSTRAINT has made INITIALLY DEFERRED.
func (a *alteration) checkDeferrals() error {
	for _, c := range a.after[0].Def.ForeignKeys() {
		if former, existed := a.before[0].Constraint(c.Name); existed && c.Deferred() && !former.Deferred() {
			if err := a.checkForeignKey(a.table, c, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (op *operation) addIndexes(added additions) {
	for _, n := range added.indexes {
		op.onShards(n.def.Table, func(index int) []string {
			return []string{ddl.AddIndex(ddl.Shard(n.def.Table, index), n.def.Def, n.index)}
		})
	}
}

func (op *operation) addForeignKeys(t topology.Table, keys []catalog.Constraint) {
	for _, c := range keys {
		to, _ := op.tableOf(c.Referenced())
		op.onShards(t, func(index int) []string {
			return ddl.Alter(ddl.Shard(t, index), false, ddl.AddConstraint(ddl.Repointed(c, ddl.Shard(to, index))))
		})
	}
}

// warnOfIndexes adds the hazard of building indexes under a lock. It suggests no safer SQL for a partitioned table, since there is none.
func (op *operation) warnOfIndexes(added additions, safer func(ddl.Member, catalog.Index) string) {
	for _, n := range added.indexes {
		if n.def.ID != added.to.ID || !n.index.Valid {
			continue
		}
		var sql string
		if !added.to.Partitioned {
			sql = safer(n.def, n.index)
		}
		op.warnOfCost(added.to.Name, HazardBlockingIndex, sql, "builds index %s on %s, and blocks %s meanwhile.", sqltext.Ident(n.index.Name), added.to.Name, op.out.lock.Blocks())
	}
}

// checkReferences refuses foreign keys between tables that workers do not both have. It must run before the statement reaches the
// templates.
func (op *operation) checkReferences(from topology.Table) error {
	for _, name := range op.References {
		switch r := op.names[name]; {
		case from.Reference() && r.sharded():
			return refusef("foreign_key", "reference table %s cannot refer to distributed table %s.", from.Name, r.name)
		case !from.Reference() && !r.managed():
			return refusef("foreign_key", "%s is distributed, and cannot refer to %s, which the workers do not have. "+
				"Make that a reference table or distribute it first, or leave the foreign key out.", from.Name, r.name)
		}
	}
	return nil
}
