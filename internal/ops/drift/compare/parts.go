package drift

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func (c *comparison) compareConstraints() {
	for _, have := range c.have.Constraints {
		wanted := slices.ContainsFunc(c.want.Constraints, func(want catalog.Constraint) bool { return want.Name == have.Name })
		// A reference table's foreign keys are the coordinator's own business.
		if !wanted && (c.site.role != asSource || !isForeignKey(have)) {
			c.add(difference{message: label(have) + " is not in the template.", have: c.show(have), fixes: []fix{c.dropConstraint(have)}})
		}
	}
	for _, want := range c.want.Constraints {
		i := slices.IndexFunc(c.have.Constraints, func(have catalog.Constraint) bool { return have.Name == want.Name })
		if i < 0 {
			c.add(difference{message: label(want) + " is missing.", want: c.show(want), fixes: []fix{c.addConstraint(want)}})
			continue
		}
		switch have := c.have.Constraints[i]; {
		case !sqltext.SameDefinition(rule(want), rule(have)) || c.comparesAsText(catalog.ConstraintPart, have.Name):
			c.add(difference{
				message: label(want) + " has another definition.", want: c.show(want), have: c.show(have),
				fixes: []fix{c.dropConstraint(have), c.addConstraint(want)},
			})
		// A router enforces nothing, so nothing there is more or less valid.
		case want.Valid && !have.Valid && c.site.role != asRouter:
			c.add(difference{message: label(want) + " is not validated.", fixes: []fix{c.alter(addForeignKeys, "VALIDATE CONSTRAINT "+sqltext.Ident(want.Name))}})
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

// asPrinted removes all that PostgreSQL adds to, or takes from, the hash check when it prints it.
var asPrinted = strings.NewReplacer("pg_catalog.", "", "::bigint", "", "::integer", "", "::text", "", "(", "", ")", "", "'", "", `"`, "", " ", "", "\n", "")

// rule returns what a constraint demands, whether or not the rows have been held to it.
func rule(constraint catalog.Constraint) string {
	definition := strings.TrimSuffix(constraint.Definition, " NOT VALID")
	if constraint.Name == ddl.HashCheck {
		return asPrinted.Replace(definition)
	}
	return definition
}

// show returns a definition without the shard's index, so that shards which differ alike read alike.
func (c *comparison) show(constraint catalog.Constraint) string {
	if constraint.Name == ddl.HashCheck {
		return ""
	}
	prefix := ddl.ShardPrefix(c.member.GroupID)
	return strings.ReplaceAll(constraint.Definition, fmt.Sprintf("%s%d_", prefix, c.site.index), prefix+"N_")
}

// dropConstraint expects that a partition's may have gone with its table's.
func (c *comparison) dropConstraint(have catalog.Constraint) fix {
	turn := dropParts
	if isForeignKey(have) {
		turn = dropForeignKeys
	}
	return c.alter(turn, "DROP CONSTRAINT IF EXISTS "+sqltext.Ident(have.Name))
}

func (c *comparison) addConstraint(want catalog.Constraint) fix {
	switch {
	case c.site.role == asRouter:
		return c.addMirror(want.Name)
	case isForeignKey(want):
		return c.alter(addForeignKeys, ddl.AddConstraint(want))
	}
	add := c.alter(addParts, ddl.AddConstraint(want))
	if c.site.placement() && want.Kind != catalog.NotNull {
		add.statements = append(ddl.FreeConstraintName(c.name, want.Name), add.statements...)
	}
	return add
}

func (c *comparison) addMirror(name string) fix {
	mirrors := slices.DeleteFunc(ddl.Mirrors(c.name, c.member.Def), func(m ddl.Mirror) bool { return m.Name != name })
	return c.at(addParts, ddl.AddMirrors(mirrors)...)
}

func (c *comparison) compareIndexes() {
	indexes := c.have.PlainIndexes()
	for _, have := range indexes {
		if !slices.ContainsFunc(c.want.Indexes, func(want catalog.Index) bool { return want.Name == have.Name }) {
			c.add(difference{
				message: fmt.Sprintf("Index %s is not in the template.", sqltext.Ident(have.Name)), have: indexRule(have), fixes: []fix{c.dropIndex(have)},
			})
		}
	}
	for _, want := range c.want.Indexes {
		i := slices.IndexFunc(indexes, func(have catalog.Index) bool { return have.Name == want.Name })
		switch subject := "Index " + sqltext.Ident(want.Name); {
		case !want.Valid:
			// A partitioned table's index that some partition has yet to get asks for nothing.
		case i < 0:
			c.add(difference{message: subject + " is missing.", want: indexRule(want), fixes: []fix{c.addIndex(want)}})
		case !sqltext.SameDefinition(indexRule(want), indexRule(indexes[i])) || c.comparesAsText(catalog.IndexPart, want.Name):
			c.add(difference{
				message: subject + " has another definition.", want: indexRule(want), have: indexRule(indexes[i]),
				fixes: []fix{c.dropIndex(want), c.addIndex(want)},
			})
		case !indexes[i].Valid && c.site.role != asRouter:
			c.add(difference{message: subject + " is not valid.", fixes: c.rebuildIndex(want)})
		}
	}
}

func indexRule(index catalog.Index) string {
	if index.IsUnique {
		return "UNIQUE " + index.Body
	}
	return index.Body
}

func (c *comparison) dropIndex(index catalog.Index) fix {
	return c.at(dropParts, "DROP INDEX IF EXISTS "+c.name.Sibling(index.Name).String())
}

func (c *comparison) addIndex(want catalog.Index) fix {
	if c.site.role == asRouter {
		return c.addMirror(want.Name)
	}
	return c.at(addParts, c.member.Def.WithSearchPath(ddl.CreateIndex(c.name, want))...)
}

func (c *comparison) rebuildIndex(want catalog.Index) []fix {
	if c.member.Partitioned {
		return []fix{c.dropIndex(want), c.addIndex(want)}
	}
	return []fix{c.at(addParts, "REINDEX INDEX "+c.name.Sibling(want.Name).String())}
}
