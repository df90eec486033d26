package cutover

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/queries"
)

// Reroute is the work on one node's routers that sends a shard index to another worker.
type Reroute struct {
	Locks, Switch []string
}

// PrepareReroute reads a node's routers, and keeps no lock on them.
//
// A foreign table cannot change its server, and a new one cannot join a table
// that has a unique index. So those are dropped and made again, as are the views that rely on them.
func PrepareReroute(ctx context.Context, conn *cluster.Conn, members ddl.Family, index int, to topology.NodeID) (Reroute, error) {
	if err := conn.Run(ctx, "SAVEPOINT survey"); err != nil {
		return Reroute{}, err
	}
	var r Reroute
	var dropChecks, addChecks []string
	for _, m := range members {
		router, err := catalog.ReadNamed(ctx, conn.Q, m.Name)
		if err != nil {
			return Reroute{}, conn.Node.Wrap(err)
		}
		// A unique index on a router never reaches the foreign partitions, and so is never marked valid.
		for i := range router.Indexes {
			router.Indexes[i].Valid = true
		}
		for _, mirror := range ddl.Mirrors(m.Name, router) {
			if mirror.Unvalidated {
				dropChecks, addChecks = append(dropChecks, mirror.Drop), slices.Concat(mirror.Add, addChecks)
			}
		}
		if m.Partitioned {
			continue
		}
		var before, after []string
		if ddl.Branches(m.Shards) == 0 {
			if before, after, err = r.withoutUniqueIndexes(ctx, conn, m, router); err != nil {
				return Reroute{}, conn.Node.Wrap(err)
			}
		}
		r.Switch = slices.Concat(r.Switch, before,
			[]string{ddl.ForeignTable.DropIfExists(ddl.Route(m.Table, index)), ddl.CreateRoute(m.Name, m.Table, index, to)}, after)
	}
	r.Switch = slices.Concat(dropChecks, r.Switch, addChecks)
	for _, m := range members {
		r.Locks = append(r.Locks, lockwait.Lock{Table: m.Name.String(), Mode: lockwait.AccessExclusive}.SQL())
	}
	return r, conn.Run(ctx, "ROLLBACK TO survey")
}

// withoutUniqueIndexes returns the statements to run before and after the new foreign table is created.
func (r *Reroute) withoutUniqueIndexes(ctx context.Context, conn *cluster.Conn, m ddl.Member, router catalog.Table) (before, after []string, err error) {
	for _, mirror := range ddl.Mirrors(m.Name, router) {
		if mirror.Unique {
			before, after = append(before, mirror.Drop), append(after, mirror.Add...)
		}
	}
	views, err := conn.Q.ListViewsOnKeys(ctx, router.OID)
	for _, row := range slices.DeleteFunc(views, func(v queries.ListViewsOnKeysRow) bool { return !v.Plain }) {
		oid := row.OID
		def, err := catalog.Read(ctx, conn.Q, oid)
		if err != nil {
			return nil, nil, err
		}
		view, err := catalog.ReadView(ctx, conn.Q, oid)
		if err != nil {
			return nil, nil, err
		}
		r.Locks = append(r.Locks, ddl.LockView(view))
		before, after = append([]string{ddl.ReplaceViewWithNulls(view, def.Columns)}, before...), append(after, ddl.ReplaceView(view))
	}
	return before, after, err
}
