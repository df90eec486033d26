// Package repair is the job that makes one table's routers, shards and copies equal to its template. It repairs each site in a transaction of
// its own, from what it finds there at that moment, so it holds few locks and can be repeated from any point.
package repair

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/budget"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/drift/compare"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Kind is the name of this kind of job.
const Kind = "repair"

// Spec is a repair as its job stores it.
type Spec struct {
	Table int32           `json:"table"`
	Locks lockwait.Policy `json:"locks"`
	// Accepted holds the hazards that the operator accepted. The job stops at any other that it finds.
	Accepted []compare.Risk `json:"accepted"`
	// Refill says that a reference table's own columns are repaired, and that its copies take their values from there.
	Refill bool `json:"refill,omitempty"`
}

// job is one run of a repair.
type job struct {
	Spec
	run *jobs.Run
	// placements holds the worker of each shard or copy, and pageTable is the table's number on the job's page.
	placements []topology.NodeID
	pageTable  int
}

// Open returns the phases of a repair. The coordinator goes first, since copies and routing workers are compared with it.
func Open(_ context.Context, run *jobs.Run) (jobs.Work, error) {
	s, err := jobs.Spec[Spec](run)
	r := &job{Spec: s, run: run}
	return jobs.Work{Phases: []jobs.Phase{
		{Name: "template", Run: r.phaseFor(compare.Template)},
		{Name: "coordinator", Run: r.phaseFor(compare.Router, compare.ReferenceTable)},
		{Name: "placements", Run: r.phaseFor(compare.Worker, compare.Shard, compare.Copy)},
		{Name: "routing workers", Run: r.phaseFor(compare.RoutingWorker)},
	}}, err
}

func (r *job) load(ctx context.Context) (table *compare.Table, err error) {
	coordinator := r.run.Cluster.Coordinator()
	err = r.run.On(ctx, coordinator, func(conn *cluster.Conn) error {
		tables, err := topology.LoadTables(ctx, conn.Q)
		if err != nil {
			return fmt.Errorf("list the tables: %w", coordinator.Wrap(err))
		}
		for _, table = range compare.Tables(tables) {
			if table.Root().ID == r.Table {
				return table.ReadDefinition(ctx, conn.Q)
			}
		}
		return verdict.Problemf("not_distributed", "The table is no longer distributed.").Err()
	})
	return table, err
}

// phaseFor returns the phase for the sites that have one of the roles.
func (r *job) phaseFor(roles ...compare.Role) func(context.Context) error {
	return func(ctx context.Context) error {
		table, err := r.load(ctx)
		if err != nil {
			return err
		}
		nodes, err := r.run.Cluster.Nodes(ctx)
		if err != nil {
			return err
		}
		if r.placements = table.Group.Placements; table.Root().Reference() {
			r.placements = nodes.Workers().IDs()
		}
		r.pageTable = r.run.ShowTable(table.Root().Name.String(), r.placements)
		for _, node := range nodes {
			sites := slices.DeleteFunc(table.SitesOn(r.run.Cluster, node), func(s compare.Site) bool { return !slices.Contains(roles, s.Role) })
			if len(sites) == 0 {
				continue
			}
			if err := r.repairNode(ctx, node, sites); err != nil {
				return err
			}
		}
		return nil
	}
}

// nodeRepair is the part of a phase that runs on one node.
type nodeRepair struct {
	*job
	node cluster.Node
	// conn is opened when it is needed, and closed after an attempt that fails.
	conn    *cluster.Conn
	attempt lockwait.Attempt
	// changed holds the lines that record the open transaction.
	changed []string
}

func (r *job) repairNode(ctx context.Context, node cluster.Node, sites []compare.Site) error {
	_, release, err := r.run.Reserve(ctx, r.run.Cluster.Connections, map[topology.NodeID]budget.Demand{node.ID: {Min: 1, Max: 1}})
	if err != nil {
		return err
	}
	defer release()
	n := &nodeRepair{job: r, node: node}
	defer n.close(ctx)

	r.run.SetActivity("Comparing %s on %s.", sites[0].Root().Name, node)
	var snapshot compare.Snapshot
	err = n.retry(ctx, func(ctx context.Context) (err error) {
		if snapshot, err = compare.ReadSites(ctx, n.conn.Q, sites...); err != nil {
			return err
		}
		return n.conn.Run(ctx, "COMMIT")
	})
	if err != nil {
		return err
	}
	for _, s := range sites {
		// The snapshot does not cover a copy's rows, a routing worker's router or a worker's shared objects.
		if s.Role == compare.Copy || s.Role == compare.RoutingWorker || s.Role == compare.Worker || len(snapshot.Compare(s).Differences) > 0 {
			if err := n.repairWithProgress(ctx, s); err != nil {
				return err
			}
		}
		r.run.Mark(jobs.CellDone, r.cells(s)...)
	}
	return nil
}

// repairWithProgress repairs a site, and shows its state on the job's page.
func (n *nodeRepair) repairWithProgress(ctx context.Context, s compare.Site) error {
	cells := n.cells(s)
	n.run.SetActivity("Repairing %s on %s.", s.Name(s.Root().Table), n.node)
	n.run.Mark(jobs.CellRunning, cells...)
	err := n.retry(ctx, func(ctx context.Context) error { return n.repairSite(ctx, s) })
	if err != nil && len(cells) > 0 && ctx.Err() == nil && !pgerr.IsUnreachable(err) {
		return n.run.Fail(cells[0], err)
	}
	return err
}

// cells returns a site's cell on the job's page, if it has one.
func (r *job) cells(s compare.Site) []jobs.Cell {
	switch s.Role {
	case compare.Shard:
		return []jobs.Cell{{Table: r.pageTable, Shard: s.Index}}
	case compare.Copy:
		return []jobs.Cell{{Table: r.pageTable, Shard: slices.Index(r.placements, s.Node.ID)}}
	default:
		return nil
	}
}

func (n *nodeRepair) close(ctx context.Context) {
	if n.conn != nil {
		n.conn.Release(ctx)
		n.conn = nil
	}
}

// retry begins a transaction for work, which must commit it. After a lock timeout it closes the connection and tries again.
func (n *nodeRepair) retry(ctx context.Context, work func(context.Context) error) error {
	return lockwait.Retry(ctx, n.run, n.Locks, func(watched context.Context, attempt lockwait.Attempt) (err error) {
		if n.attempt = attempt; n.conn == nil {
			if n.conn, err = n.run.Connect(watched, n.node, cluster.Session{}); err != nil {
				return err
			}
		}
		if err = n.begin(watched, n.conn); err == nil {
			err = work(watched)
		}
		if err != nil {
			n.close(ctx)
		}
		return n.node.Wrap(err)
	})
}

func (n *nodeRepair) begin(ctx context.Context, conn *cluster.Conn) error {
	n.attempt.Add(conn)
	return conn.Run(ctx, "BEGIN", sqltext.SetLockTimeout(n.attempt.Budget()))
}

// withCoordinator gives work a transaction on the coordinator, which is never committed.
func (n *nodeRepair) withCoordinator(ctx context.Context, work func(*cluster.Conn) error) error {
	return n.run.On(ctx, n.run.Cluster.Coordinator(), func(coordinator *cluster.Conn) error {
		if err := n.begin(ctx, coordinator); err != nil {
			return err
		}
		return n.node.Wrap(work(coordinator))
	})
}
