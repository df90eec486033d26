package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// To widen a unique index or a foreign key is to add the distribution key as its last column.

// CanWiden reports whether adding both tables' keys to the foreign key keeps it within one shard.
func (fk ForeignKey) CanWiden() bool {
	return fk.FromKey != "" && fk.ToKey != "" && fk.Colocated && !strings.Contains(fk.Definition, ", PERIOD ") &&
		!slices.Contains(fk.Columns, fk.FromKey) && !slices.Contains(fk.ReferencedColumns, fk.ToKey)
}

// Widened returns the constraint with both tables' keys added. It is no longer MATCH FULL, which would forbid a NULL in the other
// columns of a row whose key is set.
func (fk ForeignKey) Widened() catalog.Constraint {
	wide := fk.Constraint
	wide.Columns = append(slices.Clone(fk.Columns), fk.FromKey)
	wide.ReferencedColumns = append(slices.Clone(fk.ReferencedColumns), fk.ToKey)
	wide.Definition = strings.Replace(fk.Definition, ") MATCH FULL", ")", 1)
	return wide
}

// NullKeyCondition is true of the rows that the foreign key checks now, and would ignore once it is wide.
func (fk ForeignKey) NullKeyCondition() string {
	return fmt.Sprintf("%s IS NULL AND num_nulls(%s) = 0", sqltext.Ident(fk.FromKey), sqltext.Idents(fk.Columns))
}

// NullCheck returns a check for what the foreign key forbids of rows with NULLs, and its wide form does not. The condition is empty
// if there is nothing to forbid.
func (fk ForeignKey) NullCheck(forbidNullKey bool) (name, condition string) {
	var conditions []string
	if forbidNullKey {
		conditions = append(conditions, "NOT ("+fk.NullKeyCondition()+")")
	}
	if len(fk.Columns) > 1 && fk.Enforced() && fk.MatchFull() {
		conditions = append(conditions, fmt.Sprintf("num_nulls(%s) IN (0, %d)", sqltext.Idents(fk.Columns), len(fk.Columns)))
	}
	return sqltext.Suffixed(fk.Name, "_nulls"), strings.Join(conditions, " AND ")
}

// generatesUUID matches a default that is, or is cast from, a call of a function that makes UUIDs.
var generatesUUID = regexp.MustCompile(`^\(?([^ (]+\.)?(gen_random_uuid|uuid_generate_v[147]\w*|uuidv[47])\(`)

// HasGeneratedID reports whether one of some columns is an id that no two rows get, also with no index to see to it. A random
// value counts only in the primary key, since elsewhere it is often a token that the application may set.
func HasGeneratedID(def catalog.Table, columns []string) bool {
	return slices.ContainsFunc(columns, func(name string) bool {
		c, _ := def.Column(name)
		primary := slices.Contains(def.PrimaryKey().Columns, name)
		return c.Identity != "" || strings.HasPrefix(c.Expression, "nextval(") ||
			primary && (generatesUUID.MatchString(c.Expression) || name == "id" && c.Type == "uuid")
	})
}

// ImpliesKey reports whether rows that agree in an index's columns must have one key, because those columns hold the foreign key's
// reference to a generated id.
func (fk ForeignKey) ImpliesKey(index catalog.Index, referenced catalog.Table) bool {
	if strings.Contains(index.Body, " NULLS NOT DISTINCT") {
		return false // rows of any key agree in a NULL
	}
	if !fk.CanWiden() && (fk.ToKey == "" || !fk.References(fk.FromKey, fk.ToKey)) {
		return false
	}
	var ids []string
	for i, column := range fk.Columns {
		if column != fk.FromKey && slices.Contains(index.Columns, column) {
			ids = append(ids, fk.ReferencedColumns[i])
		}
	}
	return HasGeneratedID(referenced, ids)
}
