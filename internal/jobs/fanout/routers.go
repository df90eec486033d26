package fanout

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// OnRouters runs work on all the given workers at once, each on a lane that commits after the shards' lanes.
//
// Set shareShardLane if the work must see the step's changes to the same worker's shards, or would wait for their locks. The work
// then runs on the worker's first shard lane.
func (t *Txn) OnRouters(ctx context.Context, workers []topology.NodeID, shareShardLane bool, work func(context.Context, *cluster.Conn) error) error {
	if workers = slices.DeleteFunc(slices.Clone(workers), t.run.Abandoned); len(workers) == 0 {
		return nil
	}
	defer t.Coordinator.KeepAlive(ctx)()
	lanes := make([]*lane, len(workers))
	for i, node := range workers {
		var err error
		if lanes[i], err = t.routerLane(ctx, node, shareShardLane); err != nil {
			return err
		}
	}
	group, working := errgroup.WithContext(ctx)
	for _, l := range lanes {
		group.Go(func() error {
			l.stopHeartbeat()
			if err := l.Run(working, t.begin(l)...); err != nil {
				return err
			}
			if err := work(working, l.Conn); err != nil {
				return l.Node.Wrap(err)
			}
			l.stopHeartbeat = l.KeepAlive(ctx)
			return nil
		})
	}
	return group.Wait()
}

func (t *Txn) routerLane(ctx context.Context, node topology.NodeID, shareShardLane bool) (*lane, error) {
	lanes := t.routers
	if shareShardLane {
		lanes = t.lanes
	}
	if len(lanes[node]) == 0 {
		if err := t.addLane(ctx, lanes, node); err != nil {
			return nil, err
		}
	}
	lanes[node][0].locksRouters = true
	return lanes[node][0], nil
}

// PerNode holds statements that were computed on each node's lane, to be run there later in the step.
type PerNode struct {
	mu         sync.Mutex
	statements map[topology.NodeID][]string
}

// Put stores the statements for a lane's node.
func (p *PerNode) Put(conn *cluster.Conn, statements []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.statements == nil {
		p.statements = map[topology.NodeID][]string{}
	}
	p.statements[conn.Node.ID] = statements
}

// Get returns the statements that were stored for a lane's node.
func (p *PerNode) Get(conn *cluster.Conn) []string { return p.statements[conn.Node.ID] }

// Run runs the statements that were stored for a lane's node. It can be passed to OnRouters.
func (p *PerNode) Run(ctx context.Context, conn *cluster.Conn) error {
	return conn.Run(ctx, p.Get(conn)...)
}
