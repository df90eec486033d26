// Package observe holds what a console does in the background, outside any job: sampling the nodes, combining the samples
// into what pages show, and upkeep that is safe to repeat. It may import ops and the layers below ops.
package observe
