// Package nodes tests adding and removing workers, routing workers, the connections and locks on each node, and the
// procedures in docs/operations.md.
package nodes
