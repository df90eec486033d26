package distribute

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

const (
	// tolerance is how far apart two workers may be, as a share of the mean, and still count as even.
	tolerance = 0.1
	// leastBytes is what an empty shard counts for, so that empty ones are spread too.
	leastBytes = 8 << 10
)

// load is the shards of one group with one index, which move together.
type load struct {
	group int32
	index int
	node  topology.NodeID
	bytes int64
}

func (l load) weight() int64 { return max(l.bytes, leastBytes) }

// balancer evens out bytes with few moves. No load moves twice.
type balancer struct {
	totals map[topology.NodeID]int64
	// staying holds the loads that have not moved, by worker, the largest first.
	staying map[topology.NodeID][]load
	moves   []Move
}

// balance returns moves after which the workers are even. Loads elsewhere all
// move, and are then the only ones that do.
func balance(loads []load, workers []topology.NodeID) []Move {
	b := balancer{totals: map[topology.NodeID]int64{}, staying: map[topology.NodeID][]load{}}
	for _, id := range workers {
		b.totals[id] = 0
	}
	var homeless []load
	var sum int64
	for _, l := range slices.SortedStableFunc(slices.Values(loads), func(a, b load) int { return cmp.Compare(b.weight(), a.weight()) }) {
		if sum += l.weight(); slices.Contains(workers, l.node) {
			b.totals[l.node], b.staying[l.node] = b.totals[l.node]+l.weight(), append(b.staying[l.node], l)
		} else {
			homeless = append(homeless, l)
		}
	}
	for _, l := range homeless {
		b.move(l, b.byTotal()[0])
	}
	slack := int64(tolerance * float64(sum) / float64(len(workers)))
	for len(homeless) == 0 && b.improve(slack) {
		// Once begun, it goes further, so that the result is not at the very edge of uneven.
		slack = int64(tolerance / 2 * float64(sum) / float64(len(workers)))
	}
	return b.moves
}

// byTotal lists the workers, the lightest first.
func (b *balancer) byTotal() []topology.NodeID {
	return slices.SortedFunc(maps.Keys(b.totals), func(x, y topology.NodeID) int {
		return cmp.Or(cmp.Compare(b.totals[x], b.totals[y]), cmp.Compare(x, y))
	})
}

// improve makes the move that narrows the widest gap most, if any is worth its copying.
func (b *balancer) improve(slack int64) bool {
	workers := b.byTotal()
	lightest := workers[0]
	for _, from := range slices.Backward(workers[1:]) {
		gap, best := b.totals[from]-b.totals[lightest], -1
		left := func(i int) int64 { return max(gap-2*b.staying[from][i].weight(), 2*b.staying[from][i].weight()-gap) }
		for i := range b.staying[from] {
			if gap > slack && left(i) <= gap-b.staying[from][i].weight()/2 && (best < 0 || left(i) < left(best)) {
				best = i
			}
		}
		if best >= 0 {
			l := b.staying[from][best]
			b.totals[from], b.staying[from] = b.totals[from]-l.weight(), slices.Delete(b.staying[from], best, best+1)
			b.move(l, lightest)
			return true
		}
	}
	return false
}

func (b *balancer) move(l load, to topology.NodeID) {
	b.totals[to] += l.weight()
	b.moves = append(b.moves, Move{Group: l.group, Shard: l.index, From: l.node, To: to, Bytes: l.bytes})
}
