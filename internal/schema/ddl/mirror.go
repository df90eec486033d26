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
	// IsIndex says that it is an index of no constraint.
	IsIndex bool
	// Unique mirrors keep foreign partitions from being added, and their columns from being retyped.
	Unique bool
	// Unvalidated checks must be absent while a foreign partition is created. It would inherit them
	// as valid, and the planner would then skip it in search of the old rows that break them.
	Unvalidated bool
	// Columns holds the columns that it is known to use.
	Columns []string
	// Add includes the comment.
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
		// A unique index cannot reach foreign partitions; a check has to.
		add := def.WithSearchPath("ALTER TABLE " + router.String() + " " + AddConstraint(c))
		if unique {
			add = alterOnly(router, []string{AddConstraint(c)})
		}
		mirrors = append(mirrors, Mirror{
			OID: c.OID, Name: c.Name, Unique: unique, Unvalidated: !c.Valid, Columns: c.Columns,
			Add: slices.Concat(add,
				comment("CONSTRAINT "+sqltext.Ident(c.Name)+" ON "+router.String(), c.Comment),
				comment("INDEX "+router.Sibling(c.Name).String(), indexComment(def, c.IndexOID))),
			Drop: "ALTER TABLE " + router.String() + " DROP CONSTRAINT IF EXISTS " + sqltext.Ident(c.Name),
		})
	}
	for _, index := range def.PlainIndexes() {
		if !index.Valid {
			continue
		}
		on, name := router.String(), router.Sibling(index.Name).String()
		if index.IsUnique {
			on = "ONLY " + on
		}
		mirrors = append(mirrors, Mirror{
			OID: index.OID, Name: index.Name, IsIndex: true, Unique: index.IsUnique, Columns: index.Columns,
			Add:  append(def.WithSearchPath(createIndex("", on, index)), comment("INDEX "+name, index.Comment)...),
			Drop: "DROP INDEX IF EXISTS " + name,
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

func indexComment(def catalog.Table, oid uint32) string {
	for _, index := range def.Indexes {
		if index.OID == oid {
			return index.Comment
		}
	}
	return ""
}
