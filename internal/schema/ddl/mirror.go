package ddl

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Mirror is a constraint or index as a router shows it. It enforces nothing,
// since the shards do, but ORMs and the planner read it.
type Mirror struct {
	// OID is the constraint's or index's in the definition that the mirror was made from.
	OID  uint32
	Name string
	// IsIndex says that the mirror is an index which belongs to no constraint.
	IsIndex bool
	// Unique mirrors keep foreign partitions from being added, and their columns from being retyped.
	Unique bool
	// Unvalidated checks must be absent while a foreign partition is created. It would inherit them
	// as valid, and the planner would then skip it in search of the old rows that break them.
	Unvalidated bool
	// Columns holds the columns that it is known to use.
	Columns []string
	// Add holds the statements that create the mirror with its comment, and Drop is the one that removes it.
	Add  []string
	Drop string
}

// Mirrors returns what a router shows of def. A partitioned table cannot have
// the rest: foreign keys, exclusion constraints and NO INHERIT checks.
func Mirrors(router sqltext.Name, def catalog.Table) []Mirror {
	var mirrors []Mirror
	for _, c := range def.Constraints {
		unique := c.Kind == catalog.PrimaryKey || c.Kind == catalog.Unique
		if !unique && (c.Kind != catalog.Check || c.NoInherit) {
			continue
		}
		// A unique index cannot exist on foreign partitions, so it is added with ONLY. A check must be inherited by them.
		add := def.WithSearchPath(Table.Alter(router, AddConstraint(c)))
		if unique {
			add = Alter(router, true, AddConstraint(c))
		}
		mirrors = append(mirrors, Mirror{
			OID: c.OID, Name: c.Name, Unique: unique, Unvalidated: !c.Valid, Columns: c.Columns,
			Add:  slices.Concat(add, ConstraintComments(router, []catalog.Constraint{c}), CommentOfIndex(router, indexOf(def, c))),
			Drop: Table.Alter(router, DropConstraintIfExists(c.Name)),
		})
	}
	for _, index := range def.PlainIndexes() {
		if !index.Valid {
			continue
		}
		on := router.String()
		if index.IsUnique {
			on = "ONLY " + on
		}
		mirrors = append(mirrors, Mirror{
			OID: index.OID, Name: index.Name, IsIndex: true, Unique: index.IsUnique, Columns: index.Columns,
			Add:  append(def.WithSearchPath(createIndex("", on, index)), CommentOfIndex(router, index)...),
			Drop: Index.DropIfExists(router.Sibling(index.Name)),
		})
	}
	return mirrors
}

// AddMirrors returns the statements that add mirrors.
func AddMirrors(mirrors []Mirror) []string {
	var statements []string
	for _, m := range mirrors {
		statements = append(statements, m.Add...)
	}
	return statements
}

// indexOf returns the index that belongs to a constraint, or the zero index.
func indexOf(def catalog.Table, c catalog.Constraint) catalog.Index {
	if i := slices.IndexFunc(def.Indexes, func(index catalog.Index) bool { return index.OID == c.IndexOID }); i >= 0 {
		return def.Indexes[i]
	}
	return catalog.Index{}
}
