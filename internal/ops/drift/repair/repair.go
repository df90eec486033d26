package drift

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/budget"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// repair is the job that mends one table. Each site is mended in a transaction of its own, from
// what is found there at that moment, so the job holds few locks and can be repeated from any point.
type repair struct {
	spec
	run *jobs.Run
	// placements holds the worker of each shard or copy, and shown the table's number on the job's page.
	placements []topology.NodeID
	shown      int
}

func openRepair(_ context.Context, run *jobs.Run) (jobs.Work, error) {
	s, err := jobs.Spec[spec](run)
	r := &repair{spec: s, run: run}
	// Copies and routing workers follow the coordinator, so that goes first.
	return jobs.Work{Phases: []jobs.Phase{
		{Name: "template", Run: r.mendAll(asTemplate)},
		{Name: "coordinator", Run: r.mendAll(asRouter, asSource)},
		{Name: "placements", Run: r.mendAll(asWorker, asShard, asCopy)},
		{Name: "routing workers", Run: r.mendAll(asFollower)},
	}}, err
}

func (r *repair) load(ctx context.Context) (sub *subject, err error) {
	coordinator := r.run.Cluster.Coordinator()
	err = r.run.On(ctx, coordinator, func(conn *cluster.Conn) error {
		tables, err := topology.LoadTables(ctx, conn.Q)
		if err != nil {
			return coordinator.Wrap(err)
		}
		for _, sub = range subjectsOf(tables) {
			if sub.root().ID == r.Table {
				return sub.define(ctx, conn.Q)
			}
		}
		return verdict.Problemf("not_distributed", "The table is no longer distributed.").Err()
	})
	return sub, err
}

// mendAll returns the phase for the sites that have one of the roles.
func (r *repair) mendAll(roles ...role) func(context.Context) error {
	return func(ctx context.Context) error {
		sub, err := r.load(ctx)
		if err != nil {
			return err
		}
		nodes, err := r.run.Cluster.Nodes(ctx)
		if err != nil {
			return err
		}
		if r.placements = sub.group.Placements; sub.root().Reference() {
			r.placements = nodes.Workers().IDs()
		}
		r.shown = r.run.ShowTable(sub.root().Name.String(), r.placements)
		for _, node := range nodes {
			sites := slices.DeleteFunc(sub.sitesOn(r.run.Cluster, node), func(s site) bool { return !slices.Contains(roles, s.role) })
			if len(sites) == 0 {
				continue
			}
			if err := r.mendNode(ctx, node, sites); err != nil {
				return err
			}
		}
		return nil
	}
}

// visit is a repair's stay on one node.
type visit struct {
	*repair
	node cluster.Node
	// conn is opened when it is needed, and closed after an attempt that fails.
	conn    *cluster.Conn
	attempt lockwait.Attempt
}

func (r *repair) mendNode(ctx context.Context, node cluster.Node, sites []site) error {
	_, release, err := r.run.Reserve(ctx, r.run.Cluster.Connections, map[topology.NodeID]budget.Demand{node.ID: {Min: 1, Max: 1}})
	if err != nil {
		return err
	}
	defer release()
	v := &visit{repair: r, node: node}
	defer v.close(ctx)

	r.run.SetActivity("Comparing %s on %s.", sites[0].root().Name, node)
	var sc catalogSnapshot
	err = v.retry(ctx, func(ctx context.Context) (err error) {
		if sc, err = readSites(ctx, v.conn.Q, sites...); err != nil {
			return err
		}
		return v.conn.Run(ctx, "COMMIT")
	})
	if err != nil {
		return err
	}
	for _, s := range sites {
		// The scene alone cannot clear a copy, a routing worker's router or a worker's shared objects.
		if s.role == asCopy || s.role == asFollower || s.role == asWorker || len(sc.compare(s).differences) > 0 {
			if err := v.mendShown(ctx, s); err != nil {
				return err
			}
		}
		r.run.Mark(jobs.CellDone, r.cells(s)...)
	}
	return nil
}

// mendShown mends a site, and shows on the job's page how that goes.
func (v *visit) mendShown(ctx context.Context, s site) error {
	cells := v.cells(s)
	v.run.SetActivity("Repairing %s on %s.", s.name(s.root().Table), v.node)
	v.run.Mark(jobs.CellRunning, cells...)
	err := v.retry(ctx, func(ctx context.Context) error { return v.mend(ctx, s) })
	if err != nil && len(cells) > 0 && ctx.Err() == nil && !pgerr.IsUnreachable(err) {
		return v.run.Fail(cells[0], err)
	}
	return err
}

// cells returns a site's cell on the job's page, if it has one.
func (r *repair) cells(s site) []jobs.Cell {
	switch s.role {
	case asShard:
		return []jobs.Cell{{Table: r.shown, Shard: s.index}}
	case asCopy:
		return []jobs.Cell{{Table: r.shown, Shard: slices.Index(r.placements, s.node.ID)}}
	default:
		return nil
	}
}

func (v *visit) close(ctx context.Context) {
	if v.conn != nil {
		v.conn.Release(ctx)
		v.conn = nil
	}
}

// retry begins a transaction for work, which commits it. When a lock is not had in time, it lets go of everything and tries again.
func (v *visit) retry(ctx context.Context, work func(context.Context) error) error {
	return lockwait.Retry(ctx, v.run, v.Locks, func(watched context.Context, attempt lockwait.Attempt) (err error) {
		if v.attempt = attempt; v.conn == nil {
			if v.conn, err = v.run.Connect(watched, v.node, cluster.Session{}); err != nil {
				return err
			}
		}
		if err = v.begin(watched, v.conn); err == nil {
			err = work(watched)
		}
		if err != nil {
			v.close(ctx)
		}
		return v.node.Wrap(err)
	})
}

func (v *visit) begin(ctx context.Context, conn *cluster.Conn) error {
	v.attempt.Add(conn)
	return conn.Run(ctx, "BEGIN", sqltext.SetLockTimeout(v.attempt.Budget()))
}

// withCoordinator runs work beside a transaction on the coordinator, which commits nothing.
func (v *visit) withCoordinator(ctx context.Context, work func(*cluster.Conn) error) error {
	return v.run.On(ctx, v.run.Cluster.Coordinator(), func(coordinator *cluster.Conn) error {
		if err := v.begin(ctx, coordinator); err != nil {
			return err
		}
		return v.node.Wrap(work(coordinator))
	})
}
