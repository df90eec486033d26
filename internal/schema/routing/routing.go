// Package routing keeps a router for every distributed table, and a link to every node, on each routing worker. It forwards no statement: it
// compares a worker's routers with the coordinator's, and writes the SQL that makes them equal.
package routing

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/queries"
)

// Update takes a routing worker from one set of tables to another.
type Update struct {
	// former holds the tables that the worker has, under the names that they have there.
	former topology.Tables
	// wanted holds the tables that it should have, with the definitions of the coordinator's routers.
	wanted ddl.Family
	groups map[int32]topology.Group
	// all is every table that a routing worker has or is about to get.
	all topology.Tables
	// triggerRelations holds, by table, the relations that its triggers name.
	triggerRelations map[int32][]triggerRelation
}

// NewUpdate reads the wanted tables, each with all its partitions, from the coordinator. A session with an application's settings must call it
// within catalog.WithStandardSettings.
func NewUpdate(ctx context.Context, q *queries.Queries, former, wanted topology.Tables) (*Update, error) {
	u := &Update{former: former, wanted: ddl.FamilyOf(wanted), groups: map[int32]topology.Group{}, triggerRelations: map[int32][]triggerRelation{}}
	var err error
	if u.all, err = topology.LoadTables(ctx, q); err != nil {
		return nil, fmt.Errorf("list the tables: %w", err)
	}
	for i, m := range u.wanted {
		if u.wanted[i].Def, err = catalog.ReadNamed(ctx, q, m.Name); err != nil {
			return nil, err
		}
		if _, known := u.groups[m.GroupID]; !known && !m.Reference() {
			if u.groups[m.GroupID], err = topology.LoadGroup(ctx, q, m.GroupID); err != nil {
				return nil, fmt.Errorf("read the placements: %w", err)
			}
		}
		if !m.Reference() {
			if u.triggerRelations[m.ID], err = readTriggerRelations(ctx, q, u.wanted[i].Def); err != nil {
				return nil, fmt.Errorf("read the routers' triggers: %w", err)
			}
		}
	}
	return u, nil
}

// Empty reports whether no table is concerned.
func (u *Update) Empty() bool { return len(u.former)+len(u.wanted) == 0 }

// Templates returns the OIDs of the wanted tables' templates. While any worker routes, the shared objects that a template needs include the
// functions that its router calls.
func (u *Update) Templates(ctx context.Context, q *queries.Queries) ([]uint32, error) {
	oids := make([]uint32, len(u.wanted))
	for i, m := range u.wanted {
		var err error
		if oids[i], _, err = catalog.Find(ctx, q, ddl.Template(m.Table)); err != nil {
			return nil, err
		}
	}
	return oids, nil
}

// Baseline is the coordinator's routers as they were at the start of a transaction.
type Baseline struct {
	tables   topology.Tables
	versions map[int32]string
}

// TakeBaseline notes the state of every router. It takes no lock.
func TakeBaseline(ctx context.Context, q *queries.Queries) (Baseline, error) {
	return catalog.WithStandardSettings(ctx, q, func() (Baseline, error) {
		tables, err := topology.LoadTables(ctx, q)
		if err != nil {
			return Baseline{}, err
		}
		rows, err := q.ListRouterVersions(ctx)
		b := Baseline{tables: tables.Where(topology.Table.Active), versions: map[int32]string{}}
		for _, row := range rows {
			b.versions[row.ID] = row.Version
		}
		return b, err
	})
}

// Since returns the update for whatever has been done to routers since the baseline, by any statement.
func (b Baseline) Since(ctx context.Context, q *queries.Queries) (*Update, error) {
	now, err := TakeBaseline(ctx, q)
	if err != nil {
		return nil, err
	}
	// A partitioned table and its partitions are compared together, as they were and as they are.
	changed := map[int32]bool{}
	both := slices.Concat(b.tables, now.tables)
	for _, t := range both {
		changed[t.ID] = b.versions[t.ID] != now.versions[t.ID]
	}
	for spread := true; spread; {
		spread = false
		for _, t := range both {
			if t.ParentID != 0 && changed[t.ID] != changed[t.ParentID] {
				changed[t.ID], changed[t.ParentID], spread = true, true, true
			}
		}
	}
	concerned := func(t topology.Table) bool { return changed[t.ID] }
	return catalog.WithStandardSettings(ctx, q, func() (*Update, error) {
		return NewUpdate(ctx, q, b.tables.Where(concerned), now.tables.Where(concerned))
	})
}
