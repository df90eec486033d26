// Package budget shares a limited resource, such as connections, among the jobs of one console.
package budget

import (
	"context"
	"sync"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// Budget bounds how much of one resource all jobs together hold on each node.
type Budget struct {
	limit int

	mu    sync.Mutex
	used  map[topology.NodeID]int
	freed chan struct{} // closed and replaced on each release
}

// Demand is the amount of the resource that a job asks for on one node.
type Demand struct {
	// Min is the amount that the job cannot run without, and Max is the most that it can use.
	Min, Max int
	// Ceiling is the node's measured capacity for all jobs together.
	Ceiling int
}

// New returns a budget of limit per node.
func New(limit int) *Budget {
	return &Budget{limit: limit, used: topology.Counts{}, freed: make(chan struct{})}
}

// Limit returns the budget per node.
func (b *Budget) Limit() int { return b.limit }

// Reserve grants the demands on all nodes at once or on none, so that two jobs cannot deadlock over the budget. It calls
// waiting each time that it has to wait for another job's release.
func (b *Budget) Reserve(ctx context.Context, demands map[topology.NodeID]Demand, waiting func()) (granted topology.Counts, release func(), err error) {
	for {
		granted, freed := b.tryReserve(demands)
		if granted != nil {
			return granted, sync.OnceFunc(func() { b.giveBack(granted) }), nil
		}
		waiting()
		select {
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		case <-freed:
		}
	}
}

func (b *Budget) tryReserve(demands map[topology.NodeID]Demand) (topology.Counts, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	granted := topology.Counts{}
	for node, demand := range demands {
		free := min(b.limit, demand.Ceiling) - b.used[node]
		// If no other job holds anything, no release can end the wait, so the minimum is granted even above the limit.
		if free < demand.Min && demand.Min > 0 && b.used[node] > 0 {
			return nil, b.freed
		}
		granted[node] = max(demand.Min, min(demand.Max, free))
	}
	for node, n := range granted {
		b.used[node] += n
	}
	return granted, nil
}

func (b *Budget) giveBack(granted topology.Counts) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for node, n := range granted {
		b.used[node] -= n
	}
	close(b.freed)
	b.freed = make(chan struct{})
}
