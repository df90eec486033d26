package fanout

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Pieces is work that commits batch by batch. It must be safe to repeat.
type Pieces struct {
	// Lanes is the number of connections per node. A node left out gets one.
	Lanes topology.Counts
	// AdvisoryLock, if set, names a lock that each batch takes, so that batches on one node run one at a time, across jobs too.
	AdvisoryLock string
	// Done is the state of a batch's placements once it has committed.
	Done jobs.CellState
	// Pausable work stops between batches while the job is paused.
	Pausable bool
}

// unitsPerTransaction keeps a batch well within the default lock table.
const unitsPerTransaction = 32

// Run commits each batch of units in a transaction of its own. Lock waits are not bounded, so the units must not take locks
// that the application could wait for.
func (p Pieces) Run(ctx context.Context, run *jobs.Run, units []Unit) error {
	byNode := queuesByNode(units, p.Lanes, unitsPerTransaction)
	counts := topology.Counts{}
	for node, q := range byNode {
		counts[node] = min(max(1, p.Lanes[node]), len(q.units))
	}
	return Lanes(ctx, run, counts, func(ctx context.Context, watch *lockwait.Watch, conn *cluster.Conn) error {
		q := byNode[conn.Node.ID]
		for batch := q.next(); len(batch) > 0; batch = q.next() {
			if p.Pausable {
				if err := run.WaitWhilePaused(ctx); err != nil {
					return err
				}
			}
			if p.AdvisoryLock != "" {
				batch = append([]Statement{{SQL: sqltext.AdvisoryLock(p.AdvisoryLock)}}, batch...)
			}
			if err := runBatch(ctx, run, watch, conn, batch); err != nil {
				return err
			}
			run.Mark(p.Done, cellsOf(batch)...)
		}
		return nil
	})
}

// Lanes runs work on the given number of connections to each node, all at once.
// Their lock waits are shown but not bounded. The first error stops the rest.
func Lanes(ctx context.Context, run *jobs.Run, lanes topology.Counts, work func(context.Context, *lockwait.Watch, *cluster.Conn) error) error {
	watched, watch := lockwait.Start(ctx, run, 0)
	group, working := errgroup.WithContext(watched)
	for node, n := range lanes {
		for range n {
			group.Go(func() error {
				return run.On(working, run.Nodes.Get(node), func(conn *cluster.Conn) error {
					watch.Add(conn)
					return work(working, watch, conn)
				})
			})
		}
	}
	err := group.Wait()
	if err != nil && watched.Err() != nil {
		err = context.Cause(watched)
	}
	watch.Stop()
	run.Update(func(p *jobs.Progress) { p.Waits = nil })
	return err
}
