package change

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/queries"
)

// partVersions holds, for each router and template, the version of each part that shards must agree with.
type partVersions map[uint32]map[string]string

func (s *session) partVersions(ctx context.Context) (partVersions, error) {
	if len(s.tables) == 0 {
		return partVersions{}, nil
	}
	rows, err := s.q.ListShapes(ctx, append(routersOf(s.tables), s.templateOIDs(s.tables)...))
	found := partVersions{}
	for _, row := range rows {
		if found[row.OID] == nil {
			found[row.OID] = map[string]string{}
		}
		found[row.OID][row.Part] = row.Version
	}
	return found, err
}

// checkRoutersUnchanged refuses a statement that has changed a router by itself. A router
// may only lose what its template lost too: that went with a shared object, and
// the shards lose it with their copy.
func (s *session) checkRoutersUnchanged(ctx context.Context, before partVersions) error {
	after, err := s.partVersions(ctx)
	if err != nil {
		return err
	}
	for _, t := range s.tables {
		template := s.templates[t.ID].OID
		part, differs := firstDifference(before[t.Router], after[t.Router], after[template])
		if !differs {
			continue
		}
		// If this transaction holds no lock on the router, another job has made the change.
		locks, err := s.q.ListOwnLocks(ctx)
		if err != nil {
			return fmt.Errorf("read the transaction's locks: %w", err)
		}
		if slices.ContainsFunc(locks, func(l queries.ListOwnLocksRow) bool { return l.OID == t.Router || l.IndexedTable == t.Router }) {
			return refusef("router_alone", "this would change %s (%s) without its shards. Make that change in a statement of its own.", t.Name, part)
		}
	}
	return nil
}

func firstDifference(before, after, template map[string]string) (part string, differs bool) {
	for _, part := range slices.Sorted(maps.Keys(after)) {
		if version, existed := before[part]; !existed || version != after[part] {
			return part, true
		}
	}
	for _, part := range slices.Sorted(maps.Keys(before)) {
		_, kept := after[part]
		if _, wanted := template[part]; !kept && (wanted || len(after) == 0) {
			return part, true
		}
	}
	return "", false
}
