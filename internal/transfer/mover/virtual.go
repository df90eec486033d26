package mover

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// CheckVirtualColumns refuses a source that would have to log whole rows and has a virtual generated column.
// PostgreSQL cannot publish that column, and would reject the table's updates and deletes. root is the source, or its topmost table.
func CheckVirtualColumns(root, source sqltext.Name, def catalog.Table, split bool) []verdict.Problem {
	if def.Kind != catalog.Ordinary || !NeedsWholeRows(def, split) {
		return nil
	}
	key, keyed := def.RowKey()
	keySuffices := !split || !def.Toastable
	var problems []verdict.Problem
	for _, c := range def.Columns {
		if !c.IsVirtual() {
			continue
		}
		column := sqltext.Ident(c.Name)
		p := verdict.Problemf("virtual_column", "%s must log whole rows while it is copied, and PostgreSQL would then reject its updates "+
			"because column %s is virtual. ", root, column)
		if keyed && keySuffices {
			p.Message += "The fix has it log its key instead."
			def.ReplicaIdentity, def.ReplicaIndex = "i", key.Name
			return []verdict.Problem{p.WithFix(ddl.Table.Alter(source, ddl.ReplicaIdentity(def)) + ";")}
		}
		if keySuffices {
			p.Message += "A primary key would spare it that. "
		}
		p.Message += "The fix replaces the column with a stored one, which rewrites the table and becomes its last column."
		problems = append(problems, p.WithFix("-- This gives up a virtual column, for a stored one.\n"+ddl.Table.Alter(root, ddl.MakeColumnStored(c))+";"))
	}
	return problems
}

// CheckSources is CheckVirtualColumns for tables whose shards or copies are sources, and are not split.
func CheckSources(tables ddl.Family) []verdict.Problem {
	var problems []verdict.Problem
	for _, m := range tables.Leaves() {
		for _, p := range CheckVirtualColumns(tables.RootOf(m).Name, m.Name, m.Def, false) {
			if !slices.Contains(problems, p) {
				problems = append(problems, p)
			}
		}
	}
	return problems
}
