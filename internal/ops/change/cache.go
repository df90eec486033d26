package change

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/queries"
)

// mostRemembered bounds the names whose meaning a session keeps.
const mostRemembered = 10_000

// learned is what a session has read of templates and functions in order to judge queries. Reading it takes
// no lock on a table. It is thrown away whenever a definition may have changed.
type learned struct {
	columns  map[int32][]queries.ListColumnTraitsRow
	readings map[string]reading
	// keys holds the foreign keys of all templates, if hasKeys.
	keys    []queries.ListKeyActionsRow
	hasKeys bool
}

func nothingLearned() learned {
	return learned{columns: map[int32][]queries.ListColumnTraitsRow{}, readings: map[string]reading{}}
}

func (s *session) columnsOf(ctx context.Context, t topology.Table) ([]queries.ListColumnTraitsRow, error) {
	columns, known := s.learned.columns[t.ID]
	if known {
		return columns, nil
	}
	columns, err := s.q.ListColumnTraits(ctx, s.templates[t.ID].OID)
	if err == nil {
		s.learned.columns[t.ID] = columns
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

// foreignKeys returns those of the distributed tables, as their templates have them.
func (s *session) foreignKeys(ctx context.Context) ([]queries.ListKeyActionsRow, error) {
	if s.learned.hasKeys {
		return s.learned.keys, nil
	}
	keys, err := s.q.ListKeyActions(ctx, s.templateOIDs(s.tables))
	s.learned.keys, s.learned.hasKeys = keys, err == nil
	return keys, err
}
