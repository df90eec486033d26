package move

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/transfer"
)

const (
	// tolerance is how far two workers' bytes may differ, as a share of the mean, while they still count as balanced.
	tolerance = 0.1
	// minShardBytes is what an empty shard counts for, so that empty ones are spread too.
	minShardBytes = 8 << 10
)

func weight(placement transfer.Placement) int64 { return max(placement.Bytes, minShardBytes) }

// balancer evens out bytes with few moves. No placement moves twice.
type balancer struct {
	totals map[topology.NodeID]int64
	// staying holds the placements that have not moved, by worker, the largest first.
	staying map[topology.NodeID][]transfer.Placement
	moves   []Move
}

// balance returns the moves after which the given workers hold about the same bytes. If some placements are on other workers, all of those
// move and no others do.
func balance(placements []transfer.Placement, workers []topology.NodeID) []Move {
	b := balancer{totals: map[topology.NodeID]int64{}, staying: map[topology.NodeID][]transfer.Placement{}}
	for _, id := range workers {
		b.totals[id] = 0
	}
	var draining []transfer.Placement
	var sum int64
	for _, placement := range slices.SortedStableFunc(slices.Values(placements), func(a, b transfer.Placement) int { return cmp.Compare(weight(b), weight(a)) }) {
		if sum += weight(placement); slices.Contains(workers, placement.Node) {
			b.totals[placement.Node], b.staying[placement.Node] = b.totals[placement.Node]+weight(placement), append(b.staying[placement.Node], placement)
		} else {
			draining = append(draining, placement)
		}
	}
	for _, placement := range draining {
		b.move(placement, b.byTotal()[0])
	}
	slack := int64(tolerance * float64(sum) / float64(len(workers)))
	for len(draining) == 0 && b.moveBest(slack) {
		// After the first move the tolerance is halved, so that the result is not just barely balanced.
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

// moveBest makes the move that narrows the widest gap the most, and reports whether any move gains enough to be worth its copying.
func (b *balancer) moveBest(slack int64) bool {
	workers := b.byTotal()
	lightest := workers[0]
	for _, from := range slices.Backward(workers[1:]) {
		gap, best := b.totals[from]-b.totals[lightest], -1
		gapAfter := func(i int) int64 { return max(gap-2*weight(b.staying[from][i]), 2*weight(b.staying[from][i])-gap) }
		for i := range b.staying[from] {
			if gap > slack && gapAfter(i) <= gap-weight(b.staying[from][i])/2 && (best < 0 || gapAfter(i) < gapAfter(best)) {
				best = i
			}
		}
		if best >= 0 {
			placement := b.staying[from][best]
			b.totals[from], b.staying[from] = b.totals[from]-weight(placement), slices.Delete(b.staying[from], best, best+1)
			b.move(placement, lightest)
			return true
		}
	}
	return false
}

func (b *balancer) move(placement transfer.Placement, to topology.NodeID) {
	b.totals[to] += weight(placement)
	b.moves = append(b.moves, Move{Group: placement.Group, Shard: placement.Index, From: placement.Node, To: to, Bytes: placement.Bytes})
}
