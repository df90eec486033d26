package undistribute

import (
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// familyOf returns the chosen tables and those that must become local with them, without partitions. A reference table may stay
// one while a local table points at it.
func familyOf(chosen, all topology.Tables, keys []queries.ListTemplateKeysRow) (family []sqltext.Name) {
	rootOf := func(id int32) topology.Table {
		t := all.Get(id)
		for t.ParentID != 0 {
			t = all.Get(t.ParentID)
		}
		return t
	}
	taken := map[int32]bool{}
	take := func(t topology.Table) {
		if !taken[t.ID] {
			taken[t.ID], family = true, append(family, t.Name)
		}
	}
	for _, t := range chosen {
		take(rootOf(t.ID))
	}
	for size := 0; size < len(family); {
		size = len(family)
		for _, key := range keys {
			switch from, to := rootOf(key.TableID), rootOf(key.ReferencedID); {
			case taken[to.ID]:
				take(from)
			case taken[from.ID] && !to.Reference():
				take(to)
			}
		}
	}
	return family
}
