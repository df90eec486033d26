package change

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/queries"
)

// maxCachedNames bounds the names whose meaning a session keeps.
const maxCachedNames = 10_000

// catalogCache holds what a session has read of templates and functions in order to check queries. Reading it takes no lock on a table. It is
// cleared whenever a definition may have changed.
type catalogCache struct {
	columns map[int32][]queries.ListColumnTraitsRow
	reads   map[string]functionReads
	// keys holds the foreign keys of all templates, if hasKeys.
	keys    []queries.ListKeyActionsRow
	hasKeys bool
}

func newCatalogCache() catalogCache {
	return catalogCache{columns: map[int32][]queries.ListColumnTraitsRow{}, reads: map[string]functionReads{}}
}

func (s *session) columnsOf(ctx context.Context, t topology.Table) ([]queries.ListColumnTraitsRow, error) {
	columns, known := s.catalogCache.columns[t.ID]
	if known {
		return columns, nil
	}
	columns, err := s.q.ListColumnTraits(ctx, s.templates[t.ID].OID)
	if err == nil {
		s.catalogCache.columns[t.ID] = columns
	}
	return columns, err
}

// classifier returns the function that tells a column's class by its name.
func classifier(columns []queries.ListColumnTraitsRow) func(string) script.ColumnClass {
	return func(name string) script.ColumnClass {
		switch i := slices.IndexFunc(columns, func(c queries.ListColumnTraitsRow) bool { return c.Name == name }); {
		case i < 0:
			return script.NoColumn
		case !columns[i].Builtin:
			return script.ExtendedColumn
		case columns[i].IsTime:
			return script.TimeColumn
		default:
			return script.PlainColumn
		}
	}
}

// foreignKeys returns the foreign keys of the distributed tables, as their templates have them.
func (s *session) foreignKeys(ctx context.Context) ([]queries.ListKeyActionsRow, error) {
	if s.catalogCache.hasKeys {
		return s.catalogCache.keys, nil
	}
	keys, err := s.q.ListKeyActions(ctx, s.templateOIDs(s.tables))
	s.catalogCache.keys, s.catalogCache.hasKeys = keys, err == nil
	return keys, err
}
