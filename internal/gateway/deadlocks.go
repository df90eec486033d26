package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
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

// deadlocks ends the deadlocks whose victims are this gateway's clients. Other gateways do so for theirs.
type deadlocks struct {
	*Gateway
	// published is what the other gateways know of the waits for this one's pools.
	published []byte
}

func (g *deadlocks) end(ctx context.Context) (err error) {
	began := time.Now()
	waitsLong := slices.ContainsFunc(g.clients.Sessions(), func(s *session.Session) bool {
		a := s.Activity()
		return !a.BusySince.IsZero() && began.Sub(a.BusySince) >= suspectAfter && len(a.Holds)+len(a.Wants) > 0
	})
	if err := g.publishPoolWaits(ctx, waitsLong); err != nil || !waitsLong {
		return err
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
			g.endedDeadlocks.Add(1)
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
	others, _ := g.cluster.Queries.ListGateways(ctx)
	for _, other := range others {
		var waits []deadlock.PoolWait
		if other.ID != g.id && json.Unmarshal(other.PoolWaits, &waits) == nil {
			sample.PoolWaits = append(sample.PoolWaits, waits...)
		}
	}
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

// publishPoolWaits lets the other gateways see a circle that goes through this one's pools as well as their own.
func (g *deadlocks) publishPoolWaits(ctx context.Context, waitsLong bool) error {
	waits := []deadlock.PoolWait{}
	if waitsLong {
		waits = g.poolWaits()
	}
	encoded, err := json.Marshal(waits)
	if err != nil || bytes.Equal(encoded, g.published) {
		return err
	}
	if err = g.cluster.Queries.SetGatewayPoolWaits(ctx, queries.SetGatewayPoolWaitsParams{ID: g.id, PoolWaits: encoded}); err == nil {
		g.published = encoded
	}
	return err
}

func (g *Gateway) poolWaits() []deadlock.PoolWait {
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
	waits := []deadlock.PoolWait{}
	for _, worker := range slices.Sorted(maps.Keys(waiters)) {
		if len(holders[worker]) >= g.options.PoolSize {
			slices.Sort(waiters[worker])
			slices.Sort(holders[worker])
			waits = append(waits, deadlock.PoolWait{Waiters: waiters[worker], Holders: holders[worker]})
		}
	}
	return waits
}
