package reshard

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/queries"
)

func (j *job) cutover() cutover.Plan {
	var swap []string
	var swapOnRouters fanout.PerNode
	return cutover.Plan{
		Targets: j.targets(), Others: j.sources.Nodes(),
		Lock: func(ctx context.Context, txn *fanout.Txn, holding func()) (err error) {
			err = j.onRouters(ctx, txn, func(ctx context.Context, conn *cluster.Conn) error {
				statements, err := j.stageRouters(ctx, conn)
				swapOnRouters.Put(conn, statements)
				return err
			})
			if err == nil {
				swap, err = j.lock(ctx, txn, holding)
			}
			return err
		},
		Switch: func(ctx context.Context, txn *fanout.Txn) error {
			if err := txn.Coordinator.Run(ctx, swap...); err != nil {
				return fmt.Errorf("put the new routers in place: %w", err)
			}
			for _, m := range j.next {
				err := txn.Coordinator.Q.MoveTableToGroup(ctx, queries.MoveTableToGroupParams{ID: m.ID, GroupID: m.GroupID, KeyColumn: m.Key, Router: m.Name.String()})
				if err != nil {
					return fmt.Errorf("record the new shards of %s: %w", m.Name, err)
				}
			}
			if err := j.onRouters(ctx, txn, swapOnRouters.Run); err != nil {
				return err
			}
			return txn.Run(ctx, append(j.shards.ForeignKeys(j.all), j.sources.Retirement()...), true)
		},
	}
}

func (j *job) onRouters(ctx context.Context, txn *fanout.Txn, work func(context.Context, *cluster.Conn) error) error {
	return txn.OnRouters(ctx, j.run.Nodes.Routing().IDs(), false, work)
}

// stageRouters builds a routing worker's new routers, and returns the statements that put them in place.
func (j *job) stageRouters(ctx context.Context, conn *cluster.Conn) ([]string, error) {
	update, err := routing.NewUpdate(ctx, j.run.Cluster.Queries, j.former.Tables(), j.next.Tables())
	if err != nil {
		return nil, err
	}
	return update.Restage(ctx, conn, j.staged)
}

// reroute does on one routing worker what the cutover did.
func (j *job) reroute(ctx context.Context, conn *cluster.Conn) error {
	swap, err := j.stageRouters(ctx, conn)
	if err != nil {
		return err
	}
	return conn.Run(ctx, swap...)
}

// lock locks the application out of the tables, and returns the statements with which the coordinator switches to the new routers.
func (j *job) lock(ctx context.Context, txn *fanout.Txn, holding func()) ([]string, error) {
	conn := txn.Coordinator
	current, err := cutover.ReadLiveTables(ctx, conn, j.former)
	if err != nil {
		return nil, err
	}
	for _, m := range current.Live {
		if !m.Def.Unaltered(j.saved.Tables[m.ID].Fingerprint) {
			return nil, fmt.Errorf("%s: %w", m.Name, mover.ErrAltered)
		}
	}
	if err := current.CheckDependents(); err != nil {
		return nil, err
	}
	swap, err := current.PrepareSwap(ctx, conn.Q, j.staged, "Shardhelm has resharded it, and is about to drop this router")
	if err != nil {
		return nil, err
	}
	holding()
	err = j.onRouters(ctx, txn, func(ctx context.Context, conn *cluster.Conn) error {
		return txn.Attempt.LockAll(ctx, conn, ddl.LockTables(j.former.Roots().Names()...))
	})
	if err != nil {
		return nil, err
	}
	if err := current.Lock(ctx, txn.Attempt, conn, j.former.Referenced(j.all)); err != nil {
		return nil, err
	}
	if err := j.sources.Lock(ctx, txn); err != nil {
		return nil, err
	}
	return slices.Concat(swap, j.former.RetireBranches(), j.next.NameBranches()), j.sources.RefuseDrift(ctx, j.run.Cluster, j.run.Nodes)
}
