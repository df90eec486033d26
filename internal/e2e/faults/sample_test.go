//go:build !full

package faults

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/fault"
)

// choose returns a kill in mid-commit and one more scenario for each blow, by a fixed seed.
func choose(all []scenario) []scenario {
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	// At this point the commit is decided and the shards have committed, but the routers have not.
	midCommit := func(s scenario) bool { return s.blow.name == killConsole.name && s.point == fault.BetweenCommits }
	sample := []scenario{all[slices.IndexFunc(all, midCommit)]}
	for _, b := range append(slices.Clone(blows), failover) {
		sample = append(sample, all[slices.IndexFunc(all, func(s scenario) bool { return s.blow.name == b.name && !midCommit(s) })])
	}
	return sample
}

// sampledTransfers names the one kind of transfer on which a failover test runs, where that is not a distribution.
var sampledTransfers = map[string]string{
	"TestASourceThatHasLostChangesFailsTheJob":               "move",
	"TestATargetThatLosesItsCutoverIsFilledAgain":            "reference",
	"TestACoordinatorThatLosesACutoverDropsNothing":          "undistribution",
	"TestACoordinatorThatVanishesWithItsCutoverDropsNothing": "move",
}

func chooseTransfers(t *testing.T) []transfer {
	t.Helper()
	name := cmp.Or(sampledTransfers[t.Name()], "distribution")
	return []transfer{transfers[slices.IndexFunc(transfers, func(kind transfer) bool { return kind.name == name })]}
}
