//go:build full

package faults

func choose(all []scenario) []scenario { return all }
