//go:build full

package faults

import "testing"

func choose(all []scenario) []scenario { return all }

func chooseTransfers(*testing.T) []transfer { return transfers }
