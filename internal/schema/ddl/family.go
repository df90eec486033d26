package ddl

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Member is a table in the metadata, with its definition.
type Member struct {
	topology.Table
	Def catalog.Table
}

// Family is tables that are built together, each partitioned table before its partitions.
type Family []Member

// NameFunc names one of the forms that a table has: its template, its router, one of its shards.
type NameFunc func(topology.Table) sqltext.Name

// OwnName is the NameFunc that returns the name under which the application knows a table.
func OwnName(t topology.Table) sqltext.Name { return t.Name }

// ShardAt returns the NameFunc for the shards with one index.
func ShardAt(index int) NameFunc {
	return func(t topology.Table) sqltext.Name { return Shard(t, index) }
}

// StageOf returns the NameFunc for the tables that a job builds in hidden schemas and moves into place at its cutover.
func StageOf(job int64) NameFunc {
	return func(t topology.Table) sqltext.Name {
		return sqltext.Name{Schema: fmt.Sprintf("shardhelm_stage_%d_%d", job, t.SchemaID), Name: t.Name.Name}
	}
}

// FamilyOf returns tables as a family, without their definitions.
func FamilyOf(tables topology.Tables) Family {
	family := make(Family, len(tables))
	parents := map[int32]int32{}
	for i, t := range tables {
		family[i].Table, parents[t.ID] = t, t.ParentID
	}
	depth := func(id int32) (levels int) {
		for ; id != 0; id = parents[id] {
			levels++
		}
		return levels
	}
	slices.SortFunc(family, func(a, b Member) int { return cmp.Or(depth(a.ID)-depth(b.ID), cmp.Compare(a.ID, b.ID)) })
	return family
}

// Tables returns the members without their definitions.
func (f Family) Tables() topology.Tables {
	tables := make(topology.Tables, len(f))
	for i, m := range f {
		tables[i] = m.Table
	}
	return tables
}

// Names returns the members' names.
func (f Family) Names() []sqltext.Name {
	names := make([]sqltext.Name, len(f))
	for i, m := range f {
		names[i] = m.Name
	}
	return names
}

// Referenced returns the other tables that the members' foreign keys point at. Adding or dropping those keys locks them, or their copies.
func (f Family) Referenced(all topology.Tables) []sqltext.Name {
	own, others := f.Names(), []sqltext.Name(nil)
	for _, m := range f.Sharded() {
		for _, key := range ForeignKeys(m.Def, all, OwnName) {
			if name := key.Referenced(); !slices.Contains(own, name) && !slices.Contains(others, name) {
				others = append(others, name)
			}
		}
	}
	return others
}

// HasOID reports whether a member is defined by the relation with an OID.
func (f Family) HasOID(oid uint32) bool {
	return slices.ContainsFunc(f, func(m Member) bool { return m.Def.OID == oid })
}

// Find returns the member with an ID.
func (f Family) Find(id int32) (Member, bool) {
	i := slices.IndexFunc(f, func(m Member) bool { return m.ID == id })
	if i < 0 {
		return Member{}, false
	}
	return f[i], true
}

// RootOf returns a member's topmost partitioned table, or the member itself.
func (f Family) RootOf(m Member) Member {
	if parent, found := f.Find(m.ParentID); found {
		return f.RootOf(parent)
	}
	return m
}

// Where returns the members that satisfy keep.
func (f Family) Where(keep func(Member) bool) Family {
	return slices.DeleteFunc(slices.Clone(f), func(m Member) bool { return !keep(m) })
}

// Subtree returns the named member and its partitions at every level.
func (f Family) Subtree(name sqltext.Name) Family {
	within := map[int32]bool{}
	return f.Where(func(m Member) bool {
		within[m.ID] = m.Name == name || within[m.ParentID]
		return within[m.ID]
	})
}

// Sharded leaves out reference tables.
func (f Family) Sharded() Family { return f.Where(func(m Member) bool { return !m.Reference() }) }

// References leaves out all but reference tables.
func (f Family) References() Family { return f.Where(Member.Reference) }

// Leaves leaves out partitioned tables, which hold no rows.
func (f Family) Leaves() Family { return f.Where(func(m Member) bool { return !m.Partitioned }) }

// Roots leaves out partitions.
func (f Family) Roots() Family { return f.Where(func(m Member) bool { return m.ParentID == 0 }) }

// ParentsFirst joins the statements for each member, a partitioned table's before its partitions'.
func (f Family) ParentsFirst(statements func(Member) []string) []string {
	var all []string
	for _, m := range f {
		all = append(all, statements(m)...)
	}
	return all
}

// ChildrenFirst is ParentsFirst in reverse order, which lets a partitioned table adopt the constraints and indexes of its partitions.
func (f Family) ChildrenFirst(statements func(Member) []string) []string {
	reversed := slices.Clone(f)
	slices.Reverse(reversed)
	return reversed.ParentsFirst(statements)
}

// AttachPartitions attaches each partition to its table.
func (f Family) AttachPartitions(name NameFunc) []string {
	return f.ParentsFirst(func(m Member) []string {
		parent, found := f.Find(m.ParentID)
		if !found {
			return nil
		}
		return []string{Attach(name(parent.Table), name(m.Table), m.Def)}
	})
}

// Drop drops the members, and their schemas if those are left empty.
func (f Family) Drop(name NameFunc) []string {
	return f.ChildrenFirst(func(m Member) []string {
		return []string{Cascade(Table.DropIfExists(name(m.Table))), DropSchemaIfEmpty(name(m.Table).Schema)}
	})
}

// ForeignKeys returns a member's foreign keys, each pointing at the same form of
// its referenced table. The definition may be a template's or the application's own.
func ForeignKeys(def catalog.Table, all topology.Tables, name NameFunc) []catalog.Constraint {
	keys := def.ForeignKeys()
	for i, key := range keys {
		for _, t := range all {
			if key.Referenced() == t.Name || key.Referenced() == Template(t) {
				keys[i] = Repointed(key, name(t))
			}
		}
	}
	return keys
}

// AddConstraints returns the statement that adds constraints to a table, if there are any.
func AddConstraints(table sqltext.Name, constraints []catalog.Constraint) []string {
	actions := make([]string, len(constraints))
	for i, c := range constraints {
		actions[i] = AddConstraint(c)
	}
	return Alter(table, false, actions...)
}

// AddForeignKeys adds the foreign keys, as NOT VALID, to the members that hold rows.
func (f Family) AddForeignKeys(all topology.Tables, name NameFunc) []string {
	return f.Leaves().ParentsFirst(func(m Member) []string {
		keys := ForeignKeys(m.Def, all, name)
		for i, key := range keys {
			keys[i] = Unvalidated(key)
		}
		return AddConstraints(name(m.Table), keys)
	})
}

// CompleteForeignKeys returns the statements that validate what AddForeignKeys added, and those that add the keys to partitioned members. The
// first block no write, and the second block writes for a moment. Both can be repeated.
func (f Family) CompleteForeignKeys(all topology.Tables, name NameFunc) (validate, adopt []string) {
	complete := func(m Member) []string {
		var statements []string
		for _, key := range ForeignKeys(m.Def, all, name) {
			if key.Valid {
				statements = append(statements, fmt.Sprintf("SELECT shardhelm.complete_foreign_key(%s, %s, %s)",
					name(m.Table).Regclass(), sqltext.Literal(key.Name), sqltext.Literal(AddConstraint(key))))
			}
		}
		return statements
	}
	return f.Leaves().ParentsFirst(complete), f.Where(func(m Member) bool { return m.Partitioned }).ChildrenFirst(complete)
}

// CreateShards creates the members' empty shards with one index, guarded by a marker.
func (f Family) CreateShards(index int, linkRole, marker string) []string {
	statements := f.ParentsFirst(func(m Member) []string {
		create := CreateShard(m.Table, m.Def, index, linkRole)
		if m.Reference() {
			create = append(create, ProtectCopy(m.Name))
		}
		return append(create, Guard(Shard(m.Table, index), marker))
	})
	statements = append(statements, f.AttachPartitions(ShardAt(index))...)
	for _, root := range f.Sharded().Roots() {
		statements = append(statements, AddHashCheck(root.Table, index))
	}
	return statements
}

// CompleteShards adds the constraints and indexes, other than foreign keys, to the members' filled shards with one index.
func (f Family) CompleteShards(index int) []string {
	return f.ChildrenFirst(func(m Member) []string { return AddConstraintsAndIndexes(Shard(m.Table, index), m.Def) })
}
