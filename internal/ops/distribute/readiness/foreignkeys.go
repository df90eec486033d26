package readiness

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// foreignKey is a foreign key from or to a sharded member.
type foreignKey struct {
	catalog.Constraint
	table catalog.Table
	// from and to are nil unless that end is a sharded member.
	from, to *member
	// toReference says that it points at a reference table, which may be one that this job makes.
	toReference bool
	// widening is the fix for the index that it references, if that index lacks the key.
	widening string
	// hasNullKeys says that some rows refer to another although their own key is NULL. It is set only for a foreign key that is to be widened.
	hasNullKeys bool
}

// readForeignKeys collects the foreign keys that touch a sharded member.
func (s *survey) readForeignKeys(ctx context.Context) error {
	seen := map[uint32]bool{}
	collect := func(t catalog.Table) {
		if seen[t.OID] {
			return
		}
		seen[t.OID] = true
		for _, c := range t.ForeignKeys() {
			fk := &foreignKey{Constraint: c, table: t, from: s.shardedMember(t.Name), to: s.shardedMember(c.Referenced())}
			known, isKnown := s.known.Find(c.Referenced())
			fk.toReference = isKnown && known.Reference() && known.Active() || fk.to == nil && s.memberOf(c.Referenced()) != nil
			if !c.Inherited && (fk.from != nil || fk.to != nil) {
				s.foreignKeys = append(s.foreignKeys, fk)
			}
		}
	}
	var pointing []catalog.Reference
	for m, t := range definitions(s.sharded()...) {
		collect(t)
		pointing = append(pointing, m.dependents[t.OID].References...)
	}
	for _, reference := range pointing {
		if !seen[reference.TableOID] {
			t, err := catalog.Read(ctx, s.conn.Q, reference.TableOID)
			if err != nil {
				return err
			}
			collect(t)
		}
	}
	return nil
}

func (s *survey) shardedMember(name sqltext.Name) *member {
	if m := s.memberOf(name); m != nil && !m.Reference() {
		return m
	}
	return nil
}

// checkForeignKeys refuses the foreign keys that a shard could not enforce by itself.
func (s *survey) checkForeignKeys(context.Context) error {
	for _, fk := range s.foreignKeys {
		switch {
		case fk.from != nil && fk.from.keyType == "", fk.to != nil && fk.to.keyType == "":
			// The foreign key cannot be checked until both tables have a usable key.
		case fk.violates(rules.CrossesShards):
			s.refuse(fk.refusal())
		default:
			s.refuse(fk.checkActions()...)
		}
	}
	return nil
}

func (fk *foreignKey) String() string {
	return fmt.Sprintf("Foreign key %s from %s to %s", sqltext.Ident(fk.Name), fk.table.Name, fk.Referenced())
}

func (fk *foreignKey) canWiden() bool {
	return fk.rule().CanWiden() && fk.from.keyType == fk.to.keyType
}

func (fk *foreignKey) refusal() verdict.Problem {
	refuse := func(format string, args ...any) verdict.Problem {
		return verdict.Problemf("foreign_key", "%s %s", fk, fmt.Sprintf(format, args...)).
			WithFix(lossyFix("a foreign key", dropConstraint(fk.table.Name, fk.Name)))
	}
	switch {
	case fk.from == nil:
		return refuse("would point at rows on workers. Distribute %s in the same job, by a key that it shares with %s, or drop the foreign key.",
			fk.table.Name, fk.to.Name)
	case fk.to == nil:
		return refuse("would point at a table that workers do not have. Make %s a reference table, distribute it in the same job, or drop the foreign key.",
			fk.Referenced())
	}
	unpaired := fmt.Sprintf("does not match %s with %s, so it may point at another shard.", sqltext.Ident(fk.from.Key), sqltext.Ident(fk.to.Key))
	if fk.canWiden() && fk.widening != "" {
		return refuse("%s The fix adds both keys to it, and to the index that it rests on.", unpaired).WithFix(fk.widening)
	}
	return refuse("%s Choose keys that it matches, make %s a reference table, or drop the foreign key.", unpaired, fk.to.Name)
}

// checkActions refuses a foreign key that stays within one shard, but has an action that a shard must not carry out.
func (fk *foreignKey) checkActions() []verdict.Problem {
	var reason string
	switch {
	case fk.violates(rules.ClearsKey | rules.CascadesKey):
		reason = fmt.Sprintf("has an action that changes %s, which would leave rows on the wrong shard.", sqltext.Ident(fk.from.Key))
	case fk.violates(rules.SkipsTriggers):
		reason = "has an action that would change rows on the shards, where the table's triggers do not fire."
	default:
		return nil
	}
	f := &fix{swap: []string{dropConstraint(fk.table.Name, fk.Name)}}
	fk.withoutUnsafeActions().add(f)
	return []verdict.Problem{verdict.Problemf("foreign_key_action", "%s %s The fix takes that part of the action away, and leaves it to the application.",
		fk, reason).WithFix(lossComment("a foreign key's action") + f.String())}
}

// checkDeferred refuses or warns of constraints that a worker checks at its commit, when another worker may have committed already.
func (s *survey) checkDeferred(context.Context) error {
	for _, fk := range s.foreignKeys {
		if fk.violates(rules.Deferred) {
			s.refuse(verdict.Problemf("foreign_key_deferred", "%s is checked at commit, so a delete that one worker refuses would stay on the others' copies.", fk).
				WithFix(lossyFix("waiting until the commit to check a foreign key", ddl.Table.Alter(fk.table.Name, ddl.FixDeferred(fk.Name)))))
		}
	}
	for _, t := range definitions(s.sharded()...) {
		for _, c := range t.Constraints {
			if c.IsDeferrable && !c.Inherited {
				s.warn("deferred", "SET CONSTRAINTS will not reach %s of %s. If it is checked at commit and fails on one worker, "+
					"the same transaction's writes on other workers stay.", sqltext.Ident(c.Name), t.Name)
			}
		}
	}
	return nil
}
