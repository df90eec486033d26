package readiness

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/rehearsal"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// family returns the members and their partitions. Nothing is recorded yet, so their
// numbers only tell the tables apart, and sharded tables from reference tables.
func (s *survey) family() ddl.Family {
	var tables ddl.Family
	ids := map[uint32]int32{}
	for _, m := range s.members {
		for _, def := range m.family {
			ids[def.OID] = -int32(len(tables) + 1)
			t := topology.Table{
				ID: ids[def.OID], ParentID: ids[def.ParentOID], Name: def.Name, Partitioned: def.Kind == catalog.Partitioned, Key: m.Key, KeyType: m.keyType,
			}
			if !m.Reference() {
				t.GroupID = -1
			}
			tables = append(tables, ddl.Member{Table: t, Def: def})
		}
	}
	return tables
}

// rehearse has PostgreSQL find what the checks have missed. Their own problems would only be found again.
func (s *survey) rehearse(ctx context.Context) error {
	if len(s.report.Problems) > 0 {
		return nil
	}
	var views []catalog.View
	for _, m := range s.sharded() {
		for _, t := range m.family {
			for _, view := range m.dependents[t.OID].Views {
				if !slices.ContainsFunc(views, func(other catalog.View) bool { return other.OID == view.OID }) {
					views = append(views, view)
				}
			}
		}
	}
	r, workers := rehearsal.New(s.family(), s.objects), s.nodes.Workers()
	for _, part := range []func() error{
		func() error { return r.Templates(ctx, s.conn) },
		func() error { return r.Routers(ctx, s.conn, workers[0].ID) },
		func() error { return r.Views(ctx, s.conn, views) },
	} {
		if err := s.report.Absorb(part()); err != nil || len(s.report.Problems) > 0 {
			return err
		}
	}
	err := s.report.Absorb(r.OnWorkers(ctx, s.cluster, workers))
	if err != nil && ctx.Err() == nil {
		s.report.Room.Unreachable = err
		s.refuse(verdict.Problemf("node_unreachable", "Cannot check %s.", pgerr.Describe(err)))
		return nil
	}
	return err
}
