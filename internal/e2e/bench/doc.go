// Package bench measures the real binary through its HTTP interface, each figure
// beside a baseline from the same run. It needs the build tag "full". Without the
// flag -full it runs at a tiny size, which only shows that it still works.
package bench
