package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/deadlock"
	"github.com/shardhelm/shardhelm/internal/gateway/session"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	deadlockInterval = 250 * time.Millisecond
	// suspectAfter is how long a statement runs before the nodes are asked what it waits for. It is PostgreSQL's default deadlock_timeout.
	suspectAfter = time.Second
	sampleLimit  = time.Second
)

// endDeadlocks fails each of this gateway's clients that is the victim of a deadlock. Other gateways do so for theirs.
func (g *Gateway) endDeadlocks(ctx context.Context) (err error) {
	began := time.Now()
	if !slices.ContainsFunc(g.clients.Sessions(), func(s *session.Session) bool {
		a := s.Activity()
		return !a.BusySince.IsZero() && began.Sub(a.BusySince) >= suspectAfter && len(a.Holds)+len(a.Wants) > 0
	}) {
		return nil
	}
	suspected := g.sampleWaits(ctx).Victims()
	if len(suspected) == 0 {
		return nil
	}
	// The nodes are not read at one instant. A circle is real only if the same waits are still there.
	confirmed := g.sampleWaits(ctx).Victims()
	for _, s := range g.clients.Sessions() {
		if slices.ContainsFunc(confirmed, func(v deadlock.Victim) bool { return v.PID == s.PID() && slices.Contains(suspected, v) }) {
			g.options.Log.Info("ending a deadlock", "pid", s.PID())
			g.deadlocks.Add(1)
			err = errors.Join(err, s.EndDeadlock(ctx, began))
		}
	}
	return err
}

// sampleWaits leaves out a node that does not answer, which can hide a circle but never makes one.
func (g *Gateway) sampleWaits(ctx context.Context) deadlock.Sample {
	ctx, cancel := context.WithTimeout(ctx, sampleLimit)
	defer cancel()
	sample := deadlock.Sample{Nodes: map[string][]queries.ListLockWaitsRow{}, PoolWaits: g.poolWaits(), JobPrefix: g.cluster.JobPrefix()}
	var mu sync.Mutex
	var sampling sync.WaitGroup
	for _, node := range g.workers.Maps.Current().Nodes {
		sampling.Go(func() {
			rows, _ := cluster.Query(ctx, g.cluster, node, func(q *queries.Queries) ([]queries.ListLockWaitsRow, error) { return q.ListLockWaits(ctx) })
			mu.Lock()
			defer mu.Unlock()
			sample.Nodes[node.Name] = rows
		})
	}
	sampling.Wait()
	return sample
}

// poolWaits returns, for each client that waits for a full pool, the clients that hold its connections.
func (g *Gateway) poolWaits() map[int32][]int32 {
	holders, waiters := map[topology.NodeID][]int32{}, map[topology.NodeID][]int32{}
	for _, s := range g.clients.Sessions() {
		activity := s.Activity()
		for _, worker := range activity.Holds {
			holders[worker] = append(holders[worker], s.PID())
		}
		for _, worker := range activity.Wants {
			waiters[worker] = append(waiters[worker], s.PID())
		}
	}
	waits := map[int32][]int32{}
	for worker, waiting := range waiters {
		for _, pid := range waiting {
			if len(holders[worker]) >= g.options.PoolSize {
				waits[pid] = append(waits[pid], holders[worker]...)
			}
		}
	}
	return waits
}
