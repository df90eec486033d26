package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/diff"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func (c *comparison) compareConstraints() {
	for _, part := range diff.Constraints(c.have.Constraints, c.want.Constraints) {
		switch have, want := part.Have, part.Want; {
		case part.Extra() && c.site.Role == ReferenceTable && isForeignKey(*have):
			// A reference table's foreign keys exist only on the coordinator, so they are not compared.
		case part.Extra():
			c.add(Difference{Message: label(*have) + " is not in the template.", Have: c.display(*have), fixes: []fix{c.dropConstraint(*have)}})
		case part.Missing():
			c.add(Difference{Message: label(*want) + " is missing.", Want: c.display(*want), fixes: []fix{c.addConstraint(*want)}})
		case part.Redefined || c.comparesAsText(catalog.ConstraintPart, have.Name):
			c.add(Difference{
				Message: label(*want) + " has another definition.", Want: c.display(*want), Have: c.display(*have),
				fixes: []fix{c.dropConstraint(*have), c.addConstraint(*want)},
			})
		// A router enforces no constraint, so it does not matter whether one is validated there.
		case part.NotValid && c.site.Role != Router:
			c.add(Difference{Message: label(*want) + " is not validated.", fixes: []fix{c.alter(addForeignKeys, ddl.ValidateConstraint(want.Name))}})
		}
	}
}

func label(constraint catalog.Constraint) string {
	switch {
	case constraint.Name == ddl.HashCheck:
		return "The hash check"
	case isForeignKey(constraint):
		return "Foreign key " + sqltext.Ident(constraint.Name)
	}
	return "Constraint " + sqltext.Ident(constraint.Name)
}

// display returns a definition without the shard's index, so that the report can group shards which differ in the same way.
func (c *comparison) display(constraint catalog.Constraint) string {
	if constraint.Name == ddl.HashCheck {
		return ""
	}
	prefix := ddl.ShardPrefix(c.member.GroupID)
	return strings.ReplaceAll(constraint.Definition, fmt.Sprintf("%s%d_", prefix, c.site.Index), prefix+"N_")
}

// dropConstraint uses IF EXISTS, since a partition's constraint may have been dropped with that of its partitioned table.
func (c *comparison) dropConstraint(have catalog.Constraint) fix {
	when := dropParts
	if isForeignKey(have) {
		when = dropForeignKeys
	}
	return c.alter(when, ddl.DropConstraintIfExists(have.Name))
}

func (c *comparison) addConstraint(want catalog.Constraint) fix {
	switch {
	case c.site.Role == Router:
		return c.addMirror(want.Name)
	case isForeignKey(want):
		return c.alter(addForeignKeys, ddl.AddConstraint(want))
	}
	add := c.alter(addParts, ddl.AddConstraint(want))
	if c.site.isPlacement() && want.Kind != catalog.NotNull {
		add.statements = append(ddl.FreeConstraintName(c.name, want.Name), add.statements...)
	}
	return add
}

func (c *comparison) addMirror(name string) fix {
	mirrors := slices.DeleteFunc(ddl.Mirrors(c.name, c.member.Def), func(m ddl.Mirror) bool { return m.Name != name })
	return c.at(addParts, ddl.AddMirrors(mirrors)...)
}

func (c *comparison) compareIndexes() {
	for _, part := range diff.Indexes(c.have.PlainIndexes(), c.want.Indexes) {
		have, want, display := part.Have, part.Want, diff.IndexDefinition
		switch index := "Index " + sqltext.Ident(cmp.Or(want, have).Name); {
		case part.Extra():
			c.add(Difference{Message: index + " is not in the template.", Have: display(*have), fixes: []fix{c.dropIndex(*have)}})
		case !want.Valid:
			// A partitioned table's index is invalid until every partition has it, and is not required until then.
		case part.Missing():
			c.add(Difference{Message: index + " is missing.", Want: display(*want), fixes: []fix{c.addIndex(*want)}})
		case part.Redefined || c.comparesAsText(catalog.IndexPart, want.Name):
			c.add(Difference{
				Message: index + " has another definition.", Want: display(*want), Have: display(*have), fixes: []fix{c.dropIndex(*want), c.addIndex(*want)},
			})
		case part.NotValid && c.site.Role != Router:
			c.add(Difference{Message: index + " is not valid.", fixes: c.rebuildIndex(*want)})
		}
	}
}

func (c *comparison) dropIndex(index catalog.Index) fix {
	return c.at(dropParts, ddl.Index.DropIfExists(c.name.Sibling(index.Name)))
}

func (c *comparison) addIndex(want catalog.Index) fix {
	if c.site.Role == Router {
		return c.addMirror(want.Name)
	}
	return c.at(addParts, c.member.Def.WithSearchPath(ddl.CreateIndex(c.name, want))...)
}

func (c *comparison) rebuildIndex(want catalog.Index) []fix {
	if c.member.Partitioned {
		return []fix{c.dropIndex(want), c.addIndex(want)}
	}
	return []fix{c.at(addParts, ddl.RebuildIndex(c.name.Sibling(want.Name)))}
}
