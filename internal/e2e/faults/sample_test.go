//go:build !full

package faults

import (
	"math/rand/v2"
	"slices"
)

// choose returns one scenario for each blow, by a fixed seed.
func choose(all []scenario) []scenario {
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	var sample []scenario
	for _, b := range append(slices.Clone(blows), failover) {
		sample = append(sample, all[slices.IndexFunc(all, func(s scenario) bool { return s.blow.name == b.name })])
	}
	return sample
}
