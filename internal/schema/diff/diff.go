// Package diff compares two definitions of a table, and says what differs. It writes no SQL and touches no
// database: the drift check, routing workers and schema changes each decide what to do about a difference.
package diff

import (
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Pair is one part of a table as each side has it. It is nil on a side that lacks it.
type Pair[T any] struct{ Have, Want *T }

// Extra reports whether the part is there but not wanted.
func (p Pair[T]) Extra() bool { return p.Want == nil }

// Missing reports whether the part is wanted but not there.
func (p Pair[T]) Missing() bool { return p.Have == nil }

// Match pairs the parts that have the same identity. The extra ones come first, and then the wanted ones in their order.
func Match[T any, ID comparable](have, want []T, identity func(T) ID) []Pair[T] {
	present, wanted := map[ID]*T{}, map[ID]bool{}
	for _, part := range want {
		wanted[identity(part)] = true
	}
	var pairs []Pair[T]
	for i, part := range have {
		if present[identity(part)] = &have[i]; !wanted[identity(part)] {
			pairs = append(pairs, Pair[T]{Have: &have[i]})
		}
	}
	for i, part := range want {
		pairs = append(pairs, Pair[T]{Have: present[identity(part)], Want: &want[i]})
	}
	return pairs
}

// Part is a constraint, an index or a trigger, matched by its name. The flags are set only if both sides have it.
type Part[T any] struct {
	Pair[T]
	// Redefined says that it has another definition.
	Redefined bool
	// NotValid says that the wanted part is valid, and the one that is there is not.
	NotValid bool
}

func parts[T any](have, want []T, name, definition func(T) string, valid func(T) bool) []Part[T] {
	var all []Part[T]
	for _, pair := range Match(have, want, name) {
		part := Part[T]{Pair: pair}
		if !pair.Extra() && !pair.Missing() {
			part.Redefined = !sqltext.SameDefinition(definition(*pair.Have), definition(*pair.Want))
			part.NotValid = valid(*pair.Want) && !valid(*pair.Have)
		}
		all = append(all, part)
	}
	return all
}

// Constraints returns every constraint of either side.
func Constraints(have, want []catalog.Constraint) []Part[catalog.Constraint] {
	return parts(have, want, func(c catalog.Constraint) string { return c.Name }, constraintDefinition, func(c catalog.Constraint) bool { return c.Valid })
}

// printingNoise is all that PostgreSQL adds to, or takes from, a shard's hash check when it prints it.
var printingNoise = strings.NewReplacer("pg_catalog.", "", "::bigint", "", "::integer", "", "::text", "", "(", "", ")", "", "'", "", `"`, "", " ", "", "\n", "")

// constraintDefinition returns what a constraint demands, whether or not it has been validated.
func constraintDefinition(c catalog.Constraint) string {
	definition := strings.TrimSuffix(c.Definition, " NOT VALID")
	if c.Name == ddl.HashCheck {
		return printingNoise.Replace(definition)
	}
	return definition
}

// Indexes returns every index of either side.
func Indexes(have, want []catalog.Index) []Part[catalog.Index] {
	return parts(have, want, func(i catalog.Index) string { return i.Name }, IndexDefinition, func(i catalog.Index) bool { return i.Valid })
}

// IndexDefinition returns what Indexes compares of an index.
func IndexDefinition(index catalog.Index) string {
	if index.IsUnique {
		return "UNIQUE " + index.Body
	}
	return index.Body
}

// Triggers returns every trigger of either side. One that is enabled in another way counts as redefined.
func Triggers(have, want []catalog.Trigger) []Part[catalog.Trigger] {
	return parts(have, want, func(t catalog.Trigger) string { return t.Name },
		func(t catalog.Trigger) string { return t.Firing + t.Definition }, func(catalog.Trigger) bool { return true })
}

// Mirrors returns every mirror of either side. They are matched by the statement that drops them, since a check and an index may share a name.
func Mirrors(have, want []ddl.Mirror) []Part[ddl.Mirror] {
	return parts(have, want, func(m ddl.Mirror) string { return m.Drop },
		func(m ddl.Mirror) string { return strings.Join(m.Add, "\n") }, func(ddl.Mirror) bool { return true })
}

// Lacking returns the wanted parts that are missing or redefined, in their order.
func Lacking[T any](parts []Part[T]) []T {
	var lacking []T
	for _, part := range parts {
		if part.Missing() || part.Redefined {
			lacking = append(lacking, *part.Want)
		}
	}
	return lacking
}

// Column is a column, matched by its name. Each flag says that something differs, and is set only if both sides have the column.
type Column struct {
	Pair[catalog.Column]
	// Position says that it, or a wanted column before it, is not in its place among the wanted columns.
	Position bool
	// Generation covers whether it is generated, and from which expression.
	Generation bool
	// Type includes the collation.
	Type, Identity, Default, NotNull bool
}

// Columns returns every column of either side.
func Columns(have, want []catalog.Column) []Column {
	pairs := Match(have, want, func(c catalog.Column) string { return c.Name })
	extra, columns := map[string]bool{}, make([]Column, len(pairs))
	for _, pair := range pairs[:len(pairs)-len(want)] {
		extra[pair.Have.Name] = true
	}
	kept := slices.DeleteFunc(slices.Clone(have), func(c catalog.Column) bool { return extra[c.Name] })
	shifted := false
	for i, pair := range pairs {
		if columns[i].Pair = pair; pair.Extra() {
			continue
		}
		position := i - len(extra)
		if shifted = shifted || position >= len(kept) || kept[position].Name != pair.Want.Name; pair.Missing() {
			continue
		}
		h, w := pair.Have, pair.Want
		expression := !sqltext.SameDefinition(h.Expression, w.Expression)
		columns[i] = Column{
			Pair: pair, Position: shifted, Generation: h.Generated != w.Generated || w.IsGenerated() && expression,
			Type:     !sqltext.SameDefinition(h.Type, w.Type) || !sqltext.SameDefinition(h.Collation, w.Collation),
			Identity: h.Identity != w.Identity, Default: expression && !w.IsGenerated(), NotNull: h.NotNull != w.NotNull,
		}
	}
	return columns
}
