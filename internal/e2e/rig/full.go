//go:build full

package rig

// Variants returns all the variants of a test, since the build tag "full" is set.
func Variants[T any](all ...T) []T { return all }

// Size returns the full one of two sizes of a test, since the build tag "full" is set.
func Size[T any](_, full T) T { return full }
