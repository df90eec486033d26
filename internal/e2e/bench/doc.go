// Package bench measures the real binary through its HTTP interface, each
// figure beside a floor from the same run. Without -full it runs at a tiny
// size, only to keep working.
package bench
