package readiness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// widening replaces a narrow index with one of the same name that includes the key.
type widening struct {
	narrowIndex
	// nullable and hasNulls are about the key.
	nullable, hasNulls bool
	// pointing holds the foreign keys that rest on the index.
	pointing []*foreignKey
}

// excludes is true of exclusion constraints, and of keys WITHOUT OVERLAPS.
func (w widening) excludes() bool { return len(w.constraint.Operators) > 0 }

func (w widening) hasSeveralColumns() bool {
	return strings.HasPrefix(w.index.Body, "USING gist ") || strings.HasPrefix(w.index.Body, "USING btree ")
}

func (w widening) primary() bool      { return w.constraint.Kind == catalog.PrimaryKey }
func (w widening) demoted() bool      { return w.primary() && w.hasNulls }
func (w widening) forbidsNulls() bool { return w.primary() && w.nullable && !w.hasNulls }

func (w widening) fix() string {
	f := &fix{}
	for _, fk := range w.pointing {
		f.swap = append(f.swap, dropConstraint(fk.table.Name, fk.Name))
	}
	if w.excludes() {
		w.rebuild(f)
	} else {
		w.replace(f)
	}
	name := sqltext.Ident(w.index.Name)
	f.swap = slices.Concat(f.swap,
		keepComment("CONSTRAINT "+name+" ON "+w.table.Name.String(), w.constraint.Comment),
		keepComment("INDEX "+w.table.Name.Sibling(w.index.Name).String(), w.index.Comment))
	var losses []string
	for _, fk := range w.pointing {
		if !fk.canWiden() {
			losses = append(losses, givesUp("a foreign key"))
			continue
		}
		losses = append(losses, w.widenForeignKey(f, fk)...)
	}
	slices.Sort(losses)
	return strings.Join(slices.Compact(losses), "") + f.String()
}

// rebuild is for the constraints that cannot adopt an index.
func (w widening) rebuild(f *fix) {
	element := sqltext.Ident(w.Key)
	if w.constraint.Kind == catalog.Exclusion {
		element += " WITH ="
	}
	if strings.HasPrefix(w.index.Body, "USING gist ") {
		f.mark = append(f.mark, "CREATE EXTENSION IF NOT EXISTS btree_gist")
	}
	f.swap = append(f.swap, dropConstraint(w.table.Name, w.index.Name),
		alterTable(w.table.Name, "ADD CONSTRAINT "+sqltext.Ident(w.index.Name)+" "+strings.Replace(w.constraint.Definition, "(", "("+element+", ", 1)))
}

// replace builds the wide index on each table that holds rows. A partitioned table then adopts its partitions'.
func (w widening) replace(f *fix) {
	if w.forbidsNulls() {
		w.forbidNulls(f)
	}
	if w.constraint.Kind == "" {
		f.swap = append(f.swap, "DROP INDEX IF EXISTS "+w.table.Name.Sibling(w.index.Name).String())
	} else {
		f.swap = append(f.swap, dropConstraint(w.table.Name, w.index.Name))
	}
	for _, leaf := range leaves(w.below(w.table)) {
		w.replaceOn(f, leaf)
	}
	if w.table.Kind != catalog.Partitioned {
		return
	}
	name := sqltext.Ident(w.index.Name)
	if w.constraint.Kind == "" {
		f.swap = append(f.swap, "CREATE UNIQUE INDEX "+name+" ON "+w.table.Name.String()+" "+w.body())
		return
	}
	kind := w.kind()
	if strings.Contains(w.body(), nullsNotDistinct) {
		kind += nullsNotDistinct
	}
	_, columns, _ := strings.Cut(w.constraint.Definition, "(")
	f.swap = append(f.swap, alterTable(w.table.Name, "ADD CONSTRAINT "+name+" "+kind+" "+w.withKey("("+columns)))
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
		for _, fk := range w.pointing {
			f.build = append(f.build, fk.dropTrial()...)
		}
		f.build = append(f.build, "DROP INDEX CONCURRENTLY IF EXISTS "+leaf.Name.Sibling(wide).String())
	}
	f.build = append(f.build, "CREATE UNIQUE INDEX CONCURRENTLY "+sqltext.Ident(wide)+" ON "+leaf.Name.String()+" "+w.body())
	if w.constraint.Kind == "" {
		f.swap = append(f.swap, "ALTER INDEX "+leaf.Name.Sibling(wide).String()+" RENAME TO "+sqltext.Ident(name))
	} else {
		f.swap = append(f.swap, alterTable(leaf.Name,
			"ADD CONSTRAINT "+sqltext.Ident(name)+" "+w.kind()+" USING INDEX "+sqltext.Ident(wide)+deferral(w.constraint.Definition)))
	}
	switch identifies := leaf.ReplicaIndex == name; {
	case identifies && w.nullable && !w.forbidsNulls(), w.demoted() && leaf.ReplicaIdentity == "d":
		f.swap = append(f.swap, alterTable(leaf.Name, "REPLICA IDENTITY FULL"))
	case identifies:
		f.swap = append(f.swap, alterTable(leaf.Name, "REPLICA IDENTITY USING INDEX "+sqltext.Ident(name)))
	}
}

// isPart reports whether an index is the narrow one, or a partition's part of it.
func (w widening) isPart(index catalog.Index) bool {
	return index.OID == w.index.OID || index.Inherited && index.IsUnique && index.Body == w.index.Body
}

// forbidNulls proves NOT NULL with a check first, which spares SET NOT NULL its scan.
func (w widening) forbidNulls(f *fix) {
	key, check := sqltext.Ident(w.Key), sqltext.Suffixed(w.Key, "_is_set")
	f.mark = append(f.mark, dropConstraint(w.table.Name, check),
		alterTable(w.table.Name, "ADD CONSTRAINT "+sqltext.Ident(check)+" CHECK ("+key+" IS NOT NULL) NOT VALID"))
	f.prove = append(f.prove, alterTable(w.table.Name, "VALIDATE CONSTRAINT "+sqltext.Ident(check)))
	f.swap = append(f.swap, alterTable(w.table.Name, "ALTER "+key+" SET NOT NULL"), dropConstraint(w.table.Name, check))
}

func (w widening) kind() string {
	if w.primary() && !w.demoted() {
		return "PRIMARY KEY"
	}
	return "UNIQUE"
}

const nullsNotDistinct = " NULLS NOT DISTINCT"

// body returns the wide index's definition from USING on. Where the narrow one
// could hold no NULL, rows with a NULL key go on conflicting with each other.
func (w widening) body() string {
	body := w.withKey(w.index.Body)
	holdsNulls := slices.ContainsFunc(w.index.Columns, func(name string) bool {
		column, _ := w.table.Column(name)
		return !column.NotNull
	})
	if !w.nullable || w.forbidsNulls() || holdsNulls {
		return body
	}
	end := listEnd(body) + 1
	if strings.HasPrefix(body[end:], " INCLUDE ") {
		end += listEnd(body[end:]) + 1
	}
	return body[:end] + nullsNotDistinct + strings.TrimPrefix(body[end:], nullsNotDistinct)
}

// withKey puts the key last in a list of columns, so that the index still serves every query that it served.
func (w widening) withKey(definition string) string {
	end := listEnd(definition)
	return definition[:end] + ", " + sqltext.Ident(w.Key) + definition[end:]
}
