package catalog

import (
	"slices"
	"strings"
)

// MovesRows reports whether an action of a sharded table's foreign key would change the
// table's key, and so leave rows on the wrong shard.
func (c Constraint) MovesRows(key string, toReference bool) bool {
	return c.Clears(key) || c.MovesRowsOnUpdate(key, toReference)
}

// MovesRowsOnUpdate is MovesRows for the ON UPDATE action alone. It is false of a cascade between
// colocated tables: the new key has passed the referenced shard's hash check, so it belongs where the row is.
func (c Constraint) MovesRowsOnUpdate(key string, toReference bool) bool {
	return slices.Contains(c.Columns, key) && (strings.ContainsAny(c.OnUpdate, "nd") || c.OnUpdate == "c" && toReference)
}
