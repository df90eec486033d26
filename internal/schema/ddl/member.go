package ddl

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
)

// Constraint returns the member's constraint with a name. It does not find NOT NULL constraints.
func (m Member) Constraint(name string) (catalog.Constraint, bool) {
	return firstMatch(m.Def.Constraints, func(c catalog.Constraint) bool { return c.Name == name })
}

// SequenceOf returns the sequence that a serial or identity column owns.
func (m Member) SequenceOf(column string) (catalog.Sequence, bool) {
	return firstMatch(m.Def.Sequences, func(s catalog.Sequence) bool { return s.ColumnName == column })
}

func firstMatch[T any](list []T, matches func(T) bool) (first T, found bool) {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		return list[i], true
	}
	return first, false
}

// HasConstraint reports whether the member has a constraint of any kind with a name.
func (m Member) HasConstraint(name string) bool {
	return m.HasValidNotNull(name) ||
		slices.ContainsFunc(slices.Concat(m.Def.Constraints, m.Def.NotNulls), func(c catalog.Constraint) bool { return c.Name == name })
}

// HasValidNotNull reports whether the member has a valid NOT NULL constraint with a name. These have names since PostgreSQL 18.
func (m Member) HasValidNotNull(name string) bool {
	return slices.ContainsFunc(m.Def.Columns, func(c catalog.Column) bool { return c.NotNullName == name })
}

// Mirrors returns the constraints and indexes that the member's router shows.
func (m Member) Mirrors() []Mirror { return Mirrors(m.Name, m.Def) }

// HasMirror reports whether the router shows the constraint or index with a name. A reference table shows all of its own.
func (m Member) HasMirror(name string) bool {
	return m.Reference() || slices.ContainsFunc(m.Mirrors(), func(mirror Mirror) bool { return mirror.Name == name })
}

// InheritsIdentity reports whether a partition has an identity column, as is possible since PostgreSQL 17. Attaching a router gives
// the identity to the router but not to its foreign partitions, and PostgreSQL then refuses to change or drop it while they exist.
func (f Family) InheritsIdentity() bool {
	return slices.ContainsFunc(f, func(m Member) bool {
		return m.ParentID != 0 && slices.ContainsFunc(m.Def.Columns, func(c catalog.Column) bool { return c.Identity != "" })
	})
}

// HasUnvalidatedCheck reports whether the check with a name is NOT VALID on some member.
func (f Family) HasUnvalidatedCheck(name string) bool {
	return slices.ContainsFunc(f, func(m Member) bool {
		c, _ := m.Constraint(name)
		return c.Kind == catalog.Check && !c.Valid
	})
}
