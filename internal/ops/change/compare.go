package change

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/diff"
)

// missingParts returns the wanted parts that are not there. If also is set, it adds the wanted parts that also picks.
func missingParts[T any, ID comparable](have, want []T, identity func(T) ID, also func(T) bool) []T {
	var missing []T
	for _, pair := range diff.Match(have, want, identity) {
		if pair.Missing() || !pair.Extra() && also != nil && also(*pair.Want) {
			missing = append(missing, *pair.Want)
		}
	}
	return missing
}

// additions is the constraints and indexes that a statement added, under the names that PostgreSQL gave them.
type additions struct {
	// to is the table that the statement names. Its partitions inherit checks and foreign keys.
	to                  topology.Table
	checks, foreignKeys []catalog.Constraint
	// indexes includes the indexes of constraints. A partition's indexes come before those of its parent.
	indexes []newIndex
}

// constraintNames returns the names of the added constraints. It includes those of indexes, since an index and its constraint share one.
func (a additions) constraintNames() []string {
	var names []string
	for _, c := range slices.Concat(a.checks, a.foreignKeys) {
		names = append(names, c.Name)
	}
	for _, n := range a.indexes {
		names = append(names, n.index.Name)
	}
	return names
}

type newIndex struct {
	def   ddl.Member
	index catalog.Index
}

// additionsBetween compares the templates from before and after a statement. A part is new if its OID is,
// unless its name is not and rebuilt, which may be nil, says that PostgreSQL has only created the old part again.
func additionsBetween(before, after ddl.Family, rebuilt func(former ddl.Member, name string) bool) additions {
	added := additions{to: after[0].Table}
	for position, def := range slices.Backward(after) {
		former, _ := before.Find(def.ID)
		replaced := func(name string) bool { return rebuilt == nil || !rebuilt(former, name) }
		indexes := missingParts(former.Def.Indexes, def.Def.Indexes, func(i catalog.Index) uint32 { return i.OID }, nil)
		for _, index := range missingParts(former.Def.Indexes, indexes,
			func(i catalog.Index) string { return i.Name }, func(i catalog.Index) bool { return replaced(i.Name) }) {
			added.indexes = append(added.indexes, newIndex{def, index})
		}
		if position > 0 {
			continue
		}
		constraints := missingParts(former.Def.Constraints, def.Def.Constraints, func(c catalog.Constraint) uint32 { return c.OID }, nil)
		for _, c := range missingParts(former.Def.Constraints, constraints,
			func(c catalog.Constraint) string { return c.Name }, func(c catalog.Constraint) bool { return replaced(c.Name) }) {
			switch c.Kind {
			case catalog.Check:
				added.checks = append(added.checks, c)
			case catalog.ForeignKey:
				added.foreignKeys = append(added.foreignKeys, c)
			}
		}
	}
	return added
}

// compareMirrors returns the mirrors that routers lose and gain between two states of their templates.
// Those that recreate picks, if it is set, are in both lists even if they have not changed.
func compareMirrors(before, after ddl.Family, recreate func(ddl.Mirror) bool) (lost, gained []ddl.Mirror) {
	type identity struct {
		oid     uint32
		isIndex bool
	}
	missingIn := func(f ddl.Family, def ddl.Member) []ddl.Mirror {
		other, _ := f.Find(def.ID)
		return missingParts(other.Mirrors(), def.Mirrors(), func(m ddl.Mirror) identity { return identity{m.OID, m.IsIndex} }, recreate)
	}
	for _, def := range before {
		lost = append(lost, missingIn(after, def)...)
	}
	// Partitions go first, so that their parent adopts their indexes under their own names.
	for _, def := range slices.Backward(after) {
		gained = append(gained, missingIn(before, def)...)
	}
	return lost, gained
}
