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

// Demand is what a job asks of one node.
type Demand struct {
	// Min is what it must have; Max is what it can use.
	Min, Max int
	// Ceiling is what the node was measured to have room for, all jobs together.
	Ceiling int
}

// New returns a budget of limit per node.
func New(limit int) *Budget {
	return &Budget{limit: limit, used: topology.Counts{}, freed: make(chan struct{})}
}

// Limit returns the budget per node.
func (b *Budget) Limit() int { return b.limit }

// Reserve takes from all nodes at once or from none, so that two jobs never
// wait for each other. If it has to wait, it first calls waiting.
func (b *Budget) Reserve(ctx context.Context, demands map[topology.NodeID]Demand, waiting func()) (granted topology.Counts, release func(), err error) {
	for {
		granted, freed := b.take(demands)
		if granted != nil {
			return granted, sync.OnceFunc(func() { b.give(granted) }), nil
		}
		waiting()
		select {
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		case <-freed:
		}
	}
}

func (b *Budget) take(demands map[topology.NodeID]Demand) (topology.Counts, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	granted := topology.Counts{}
	for node, demand := range demands {
		free := min(b.limit, demand.Ceiling) - b.used[node]
		// With no other job to wait for, waiting could never end.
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

func (b *Budget) give(granted topology.Counts) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for node, n := range granted {
		b.used[node] -= n
	}
	close(b.freed)
	b.freed = make(chan struct{})
}
