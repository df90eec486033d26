// Package topology describes what is where: the nodes' numbers, the distributed tables, their colocation
// groups and placements, and the names of the links between nodes. It reads and writes that metadata, and opens no connection.
package topology

// NodeID numbers a node.
type NodeID int32

// The coordinator's number and name.
const (
	CoordinatorID   NodeID = 0
	CoordinatorName        = "coordinator"
)

// Counts holds one number for each of some nodes.
type Counts map[NodeID]int
