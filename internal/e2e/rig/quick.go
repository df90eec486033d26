//go:build !full

package rig

// Variants returns the first of a slow test's variants. With the build tag "full" it returns them all.
func Variants[T any](all ...T) []T { return all[:1] }
