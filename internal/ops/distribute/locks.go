package distribute

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func names(members ddl.Family) []sqltext.Name {
	list := make([]sqltext.Name, len(members))
	for i, m := range members {
		list[i] = m.Name
	}
	return list
}

func lockAll(tables []sqltext.Name) []string {
	statements := make([]string, len(tables))
	for i, name := range tables {
		statements[i] = "LOCK TABLE " + name.String()
	}
	return statements
}

// referencesOf returns the other tables that the members' foreign keys point
// at. Adding or dropping those keys locks them, or their copies.
func referencesOf(members ddl.Family, all topology.Tables) []sqltext.Name {
	own, others := names(members), []sqltext.Name(nil)
	for _, m := range members.Sharded() {
		for _, key := range ddl.ForeignKeys(m.Def, all, ddl.OwnName) {
			if name := key.Referenced(); !slices.Contains(own, name) && !slices.Contains(others, name) {
				others = append(others, name)
			}
		}
	}
	return others
}
