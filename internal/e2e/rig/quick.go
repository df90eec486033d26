//go:build !full

package rig

// Variants returns the first of a slow test's variants. With the build tag "full" it returns them all.
func Variants[T any](all ...T) []T { return all[:1] }

// Size returns the quick one of two sizes of a test. With the build tag "full" it returns the other.
func Size[T any](quick, _ T) T { return quick }
