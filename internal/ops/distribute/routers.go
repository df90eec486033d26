package distribute

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const interimRoutersStep = "forward"

// routingWorkers returns the routing workers. The job's claim keeps that set from changing until the job ends.
func (d *distribution) routingWorkers() []topology.NodeID { return d.run.Nodes.Routing().IDs() }

// createInterimRouters lets clients of the routing workers reach the coordinator's tables until the cutover.
func (d *distribution) createInterimRouters(ctx context.Context) error {
	if len(d.routingWorkers()) == 0 {
		return nil
	}
	return d.step(ctx, interimRoutersStep, func(ctx context.Context, txn *fanout.Txn) error {
		update, err := routing.NewUpdate(ctx, txn.Coordinator.Q, nil, d.members.Tables())
		if err != nil {
			return err
		}
		if err := txn.Coordinator.Run(ctx, update.GrantToLink(d.run.Cluster.LinkRole(topology.CoordinatorID))...); err != nil {
			return fmt.Errorf("grant the tables to the routing workers' link: %w", err)
		}
		return txn.OnRouters(ctx, d.routingWorkers(), false, update.CreateInterim)
	})
}

// stageRouters builds the routing workers' routers, and returns the work that puts them in place.
func (d *distribution) stageRouters(ctx context.Context, txn *fanout.Txn) (func(context.Context) error, error) {
	if len(d.routingWorkers()) == 0 {
		return func(context.Context) error { return nil }, nil
	}
	// The catalog is read on a separate connection, so that the cutover's connection holds no lock yet.
	var update *routing.Update
	err := d.run.On(ctx, txn.Coordinator.Node, func(conn *cluster.Conn) (err error) {
		txn.Attempt.Add(conn)
		update, err = routing.NewUpdate(ctx, conn.Q, d.members.Tables(), d.members.Tables())
		return err
	})
	if err != nil {
		return nil, err
	}
	var swap fanout.PerNode
	place := func(ctx context.Context) error {
		for _, id := range d.routingWorkers() {
			if len(d.members.References()) == 0 {
				break
			}
			// The grants run on the lane of the shards, because that lane holds the locks on the copies.
			if err := txn.OnFirstLane(ctx, id, func(conn *cluster.Conn) error { return update.GrantOnCopies(ctx, conn) }); err != nil {
				return err
			}
		}
		return txn.OnRouters(ctx, d.routingWorkers(), false, swap.Run)
	}
	return place, txn.OnRouters(ctx, d.routingWorkers(), false, func(ctx context.Context, conn *cluster.Conn) error {
		statements, err := update.Stage(ctx, conn, d.staged)
		swap.Put(conn, statements)
		return err
	})
}

// reroute does on one routing worker what stageRouters and the cutover did.
func (d *distribution) reroute(ctx context.Context, conn *cluster.Conn) error {
	update, err := routing.NewUpdate(ctx, d.run.Cluster.Queries, d.members.Tables(), d.members.Tables())
	if err != nil {
		return err
	}
	swap, err := update.Stage(ctx, conn, d.staged)
	if err != nil {
		return err
	}
	if err := update.GrantOnCopies(ctx, conn); err != nil {
		return err
	}
	return conn.Run(ctx, swap...)
}

// lockRoutingWorkers must run before any lock is taken on the coordinator. Their clients hold locks there, so the other order starves.
func (d *distribution) lockRoutingWorkers(ctx context.Context, txn *fanout.Txn) error {
	return txn.OnRouters(ctx, d.routingWorkers(), false, func(ctx context.Context, conn *cluster.Conn) error {
		return txn.Attempt.LockAll(ctx, conn, routing.LockInterim(d.members))
	})
}

// dropInterimRouters undoes createInterimRouters.
func (d *distribution) dropInterimRouters(ctx context.Context) error {
	if forwarded, err := fanout.Committed(ctx, d.run, interimRoutersStep); err != nil || !forwarded {
		return err
	}
	return d.step(ctx, "withdraw", func(ctx context.Context, txn *fanout.Txn) error {
		if err := txn.OnRouters(ctx, d.routingWorkers(), false, lockwait.Statements(routing.DropInterim(d.members, true)...)); err != nil {
			return err
		}
		return txn.Coordinator.Run(ctx, d.members.Sharded().Leaves().ParentsFirst(func(m ddl.Member) []string {
			return []string{d.revokeFromLink(m.Name)}
		})...)
	})
}

// revokeFromLink returns the statement that revokes what createInterimRouters granted on a table, if the table still exists.
func (d *distribution) revokeFromLink(table sqltext.Name) string {
	return "SELECT shardhelm.shut_out(to_regclass(" + sqltext.Literal(table.String()) + "), " + sqltext.Literal(d.run.Cluster.LinkRole(topology.CoordinatorID)) + ")"
}
