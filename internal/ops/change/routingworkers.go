package change

import (
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
)

// routingWorkers is the routing workers' part of one transaction. It does nothing if the cluster has none.
type routingWorkers struct {
	workers  []topology.NodeID
	txn      *fanout.Txn
	session  *session
	baseline routing.Baseline
	// former holds the tables under the names that routing workers know.
	former topology.Tables
}

// newRoutingWorkers records the routers' present state. It must be called before the transaction changes anything.
func (j *job) newRoutingWorkers(ctx context.Context, txn *fanout.Txn, s *session) (r routingWorkers, err error) {
	r = routingWorkers{workers: j.nodes.Routing().IDs(), txn: txn, session: s, former: slices.Clone(s.tables)}
	if len(r.workers) > 0 {
		r.baseline, err = routing.TakeBaseline(ctx, s.q)
	}
	return r, err
}

// apply makes the routing workers' routers equal to the coordinator's and takes the same locks on them, and then calls onShards. Together
// says that the shards' work changes something that routers use too. The routers are then completed after it, on the same lane.
func (r routingWorkers) apply(ctx context.Context, together bool, onShards func() error) error {
	if len(r.workers) == 0 {
		return onShards()
	}
	update, err := r.baseline.Since(ctx, r.session.q)
	if err != nil {
		return fmt.Errorf("read the changes for the routing workers: %w", err)
	}
	locks := r.locks()
	if update.Empty() && len(locks) == 0 || r.session.routed && update.Empty() {
		return onShards()
	}
	functions, err := r.functions(ctx, update)
	if err != nil {
		return err
	}
	together = together || len(functions) > 0
	var rest fanout.PerNode
	err = r.txn.OnRouters(ctx, r.workers, together, func(ctx context.Context, conn *cluster.Conn) error {
		if err := r.txn.Attempt.LockAll(ctx, conn, locks); err != nil {
			return err
		}
		work, err := update.Plan(ctx, conn)
		if err != nil {
			return err
		}
		if together {
			rest.Put(conn, work.Build)
			return conn.Run(ctx, work.Strip...)
		}
		return conn.Run(ctx, work.All()...)
	})
	if err != nil {
		return err
	}
	if err := onShards(); err != nil || !together {
		return err
	}
	if err := r.txn.Run(ctx, functions, true); err != nil {
		return err
	}
	return r.txn.OnRouters(ctx, r.workers, true, rest.Run)
}

// locks returns the locks that the transaction holds on the coordinator's routers.
func (r routingWorkers) locks() (statements []string) {
	for _, t := range r.former {
		if mode := r.session.routerLocks[t.ID]; mode != lockwait.NoLock && !t.Reference() {
			statements = append(statements, lockwait.Lock{Table: t.Name.String(), Mode: mode}.SQL())
		}
	}
	return statements
}

// functions returns the work that gives workers the functions that new triggers call.
func (r routingWorkers) functions(ctx context.Context, update *routing.Update) ([]fanout.Unit, error) {
	s := r.session
	changes, err := catalog.WithStandardSettings(ctx, s.q, func() (sharedobj.Changes, error) {
		templates, err := update.Templates(ctx, s.q)
		if err != nil {
			return sharedobj.Changes{}, err
		}
		return s.shared.Follow(ctx, templates, false)
	})
	if err != nil || changes.Empty() {
		return nil, err
	}
	units := make([]fanout.Unit, len(s.workers))
	for i, id := range s.workers {
		units[i] = fanout.UnitOn(id, slices.Concat(changes.Before, changes.After)...)
	}
	return units, nil
}
