package readiness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// widening replaces a narrow index with one of the same name that includes the key.
type widening struct {
	narrowIndex
	// nullable says that the key column allows NULL, and hasNulls that some row has it.
	nullable, hasNulls bool
	// referencing holds the foreign keys that depend on the index.
	referencing []*foreignKey
	// losesUniqueness says that rows of two tenants could then agree in the index's columns, and ofTenants that the table is the tenants' own.
	losesUniqueness, ofTenants bool
}

// excludes is true of exclusion constraints, and of keys WITHOUT OVERLAPS.
func (w widening) excludes() bool { return len(w.constraint.Operators) > 0 }

func (w widening) allowsSeveralColumns() bool {
	return strings.HasPrefix(w.index.Body, "USING gist ") || strings.HasPrefix(w.index.Body, "USING btree ")
}

func (w widening) primary() bool         { return w.constraint.Kind == catalog.PrimaryKey }
func (w widening) losesPrimaryKey() bool { return w.primary() && w.hasNulls }
func (w widening) forbidsNulls() bool    { return w.primary() && w.nullable && !w.hasNulls }

func (w widening) fix() string {
	f := &fix{}
	for _, fk := range w.referencing {
		f.swap = append(f.swap, dropConstraint(fk.table.Name, fk.Name))
	}
	if w.excludes() {
		w.rebuild(f)
	} else {
		w.replace(f)
	}
	f.swap = slices.Concat(f.swap, ddl.ConstraintComments(w.table.Name, []catalog.Constraint{w.constraint}), ddl.CommentOfIndex(w.table.Name, w.index))
	var losses []string
	if w.losesUniqueness {
		losses = append(losses, lossComment("uniqueness across tenants"))
	}
	for _, fk := range w.referencing {
		if !fk.canWiden() {
			losses = append(losses, lossComment("a foreign key"))
			continue
		}
		losses = append(losses, w.widenForeignKey(f, fk)...)
	}
	slices.Sort(losses)
	return strings.Join(slices.Compact(losses), "") + f.String()
}

// rebuild drops the constraint and adds it again with the key. It is for constraints that cannot be added with USING INDEX.
func (w widening) rebuild(f *fix) {
	element := sqltext.Ident(w.Key)
	if w.constraint.Kind == catalog.Exclusion {
		element += " WITH ="
	}
	if strings.HasPrefix(w.index.Body, "USING gist ") {
		f.addChecks = append(f.addChecks, ddl.FixMissingBtreeGist)
	}
	f.swap = append(f.swap, dropConstraint(w.table.Name, w.index.Name),
		addConstraint(w.table.Name, w.index.Name, strings.Replace(w.constraint.Definition, "(", "("+element+", ", 1)))
}

// replace builds the wide index on each table that holds rows. A partitioned table then adopts its partitions'.
func (w widening) replace(f *fix) {
	if w.forbidsNulls() {
		w.forbidNulls(f)
	}
	if w.constraint.Kind == "" {
		f.swap = append(f.swap, ddl.Index.DropIfExists(w.table.Name.Sibling(w.index.Name)))
	} else {
		f.swap = append(f.swap, dropConstraint(w.table.Name, w.index.Name))
	}
	for _, leaf := range ordinaryTables(w.family.Subtree(w.table.Name)) {
		w.replaceOn(f, leaf.Def)
	}
	if w.table.Kind != catalog.Partitioned {
		return
	}
	if w.constraint.Kind == "" {
		f.swap = append(f.swap, ddl.CreateIndex(w.table.Name, catalog.Index{Name: w.index.Name, IsUnique: true, Body: w.body()}))
		return
	}
	kind := w.kind()
	if strings.Contains(w.body(), ddl.NullsNotDistinct) {
		kind += ddl.NullsNotDistinct
	}
	_, columns, _ := strings.Cut(w.constraint.Definition, "(")
	f.swap = append(f.swap, addConstraint(w.table.Name, w.index.Name, kind+" "+ddl.WithLastColumn("("+columns, w.Key)))
}

func (w widening) replaceOn(f *fix, leaf catalog.Table) {
	name := sqltext.Suffixed(leaf.Name.Name, fmt.Sprintf("_%d_key", w.index.OID))
	if i := slices.IndexFunc(leaf.Indexes, w.isPart); i >= 0 {
		name = leaf.Indexes[i].Name
	}
	wide := sqltext.Suffixed(name, "_wide")
	if !strings.HasPrefix(wide, name) {
		wide = sqltext.Suffixed(name, fmt.Sprintf("_%d_wide", leaf.OID)) // long names may differ only at the end
	}
	if slices.ContainsFunc(leaf.Indexes, func(index catalog.Index) bool { return index.Name == wide }) {
		// An earlier run of this fix has stopped halfway.
		for _, fk := range w.referencing {
			f.build = append(f.build, fk.dropProvisional()...)
		}
		f.build = append(f.build, ddl.DropIndexConcurrently(leaf.Name.Sibling(wide)))
	}
	f.build = append(f.build, ddl.CreateIndexConcurrently(leaf.Name, catalog.Index{Name: wide, IsUnique: true, Body: w.body()}))
	if w.constraint.Kind == "" {
		f.swap = append(f.swap, ddl.Index.Rename(leaf.Name.Sibling(wide), name))
	} else {
		f.swap = append(f.swap, addConstraint(leaf.Name, name, w.kind()+" USING INDEX "+sqltext.Ident(wide)+w.constraint.Deferral()))
	}
	identifies := leaf.ReplicaIndex == name
	needsFull := identifies && w.nullable && !w.forbidsNulls() || w.losesPrimaryKey() && leaf.ReplicaIdentity == "d"
	if needsFull {
		leaf.ReplicaIdentity = "f"
	}
	if needsFull || identifies {
		f.swap = append(f.swap, ddl.Table.Alter(leaf.Name, ddl.ReplicaIdentity(leaf)))
	}
}

// isPart reports whether an index is the narrow one, or a partition's part of it.
func (w widening) isPart(index catalog.Index) bool {
	return index.OID == w.index.OID || index.Inherited && index.IsUnique && index.Body == w.index.Body
}

// forbidNulls makes the key NOT NULL. It validates a check first, so that SET NOT NULL does not scan the table under its lock.
func (w widening) forbidNulls(f *fix) {
	check := sqltext.Suffixed(w.Key, "_is_set")
	f.addCheck(w.table.Name, check, sqltext.Ident(w.Key)+" IS NOT NULL", true)
	f.swap = append(f.swap, ddl.Table.Alter(w.table.Name, ddl.SetNotNull(w.Key, true)), dropConstraint(w.table.Name, check))
}

func (w widening) kind() string {
	if w.primary() && !w.losesPrimaryKey() {
		return "PRIMARY KEY"
	}
	return "UNIQUE"
}

func (w widening) body() string {
	return ddl.WideIndexBody(w.table, w.index, w.Key, w.nullable && !w.forbidsNulls())
}
