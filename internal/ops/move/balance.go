package move

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/transfer"
)

const (
	// tolerance is how far apart two workers may be, as a share of the mean, and still count as even.
	tolerance = 0.1
	// leastBytes is what an empty shard counts for, so that empty ones are spread too.
	leastBytes = 8 << 10
)

func weight(l transfer.Placement) int64 { return max(l.Bytes, leastBytes) }

// balancer evens out bytes with few moves. No placement moves twice.
type balancer struct {
	totals map[topology.NodeID]int64
	// staying holds the placements that have not moved, by worker, the largest first.
	staying map[topology.NodeID][]transfer.Placement
	moves   []Move
}

// balance returns moves after which the workers are even. Placements elsewhere all
// move, and are then the only ones that do.
func balance(loads []transfer.Placement, workers []topology.NodeID) []Move {
	b := balancer{totals: map[topology.NodeID]int64{}, staying: map[topology.NodeID][]transfer.Placement{}}
	for _, id := range workers {
		b.totals[id] = 0
	}
	var homeless []transfer.Placement
	var sum int64
	for _, l := range slices.SortedStableFunc(slices.Values(loads), func(a, b transfer.Placement) int { return cmp.Compare(weight(b), weight(a)) }) {
		if sum += weight(l); slices.Contains(workers, l.Node) {
			b.totals[l.Node], b.staying[l.Node] = b.totals[l.Node]+weight(l), append(b.staying[l.Node], l)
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
		left := func(i int) int64 { return max(gap-2*weight(b.staying[from][i]), 2*weight(b.staying[from][i])-gap) }
		for i := range b.staying[from] {
			if gap > slack && left(i) <= gap-weight(b.staying[from][i])/2 && (best < 0 || left(i) < left(best)) {
				best = i
			}
		}
		if best >= 0 {
			l := b.staying[from][best]
			b.totals[from], b.staying[from] = b.totals[from]-weight(l), slices.Delete(b.staying[from], best, best+1)
			b.move(l, lightest)
			return true
		}
	}
	return false
}

func (b *balancer) move(l transfer.Placement, to topology.NodeID) {
	b.totals[to] += weight(l)
	b.moves = append(b.moves, Move{Group: l.Group, Shard: l.Index, From: l.Node, To: to, Bytes: l.Bytes})
}
