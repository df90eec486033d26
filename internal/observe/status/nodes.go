package status

import (
	"context"
	"fmt"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// NodeState says whether a node answers.
type NodeState string

// A node's states. It is unknown until it has been sampled.
const (
	Unknown NodeState = "unknown"
	Up      NodeState = "up"
	Down    NodeState = "down"
)

// Usage is how much of a server's limit is taken.
type Usage struct {
	Used  int32 `json:"used"`
	Limit int32 `json:"limit"`
}

// Tight reports whether less than a fifth is left.
func (u Usage) Tight() bool { return 5*u.Used > 4*u.Limit }

// Node is a node as last sampled.
type Node struct {
	Name        string    `json:"name"`
	Address     string    `json:"address"`
	Coordinator bool      `json:"coordinator"`
	Routing     bool      `json:"routing"`
	State       NodeState `json:"state"`
	Error       string    `json:"error,omitempty"`
	Placements  int64     `json:"placements"`
	Bytes       int64     `json:"bytes"`
	// SizedAt is when Bytes, and the sizes of the node's tables, were sampled.
	SizedAt time.Time `json:"sized_at,omitzero"`

	// These are known while the node is up.
	Version     string `json:"version"`
	WALLevel    string `json:"wal_level"`
	Connections Usage  `json:"connections"`
	Prepared    Usage  `json:"prepared_transactions"`
	Slots       Usage  `json:"replication_slots"`
	RetainedWAL int64  `json:"retained_wal_bytes"`

	// InDoubt counts, for a node that is down, the commits that it has not confirmed.
	InDoubt int32 `json:"in_doubt"`
}

// Nodes returns the coordinator, followed by the workers.
func (s *Reader) Nodes(ctx context.Context) ([]Node, error) {
	listed, err := s.cluster.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := s.cluster.Queries.CountPlacementsByWorker(ctx)
	if err != nil {
		return nil, fmt.Errorf("count the placements: %w", err)
	}
	placements := map[topology.NodeID]int64{}
	for _, row := range rows {
		placements[topology.NodeID(row.WorkerID)] = row.Placements
	}
	records, err := s.cluster.Queries.ListCommitRecords(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the commit records: %w", err)
	}
	nodes := make([]Node, len(listed))
	for i, node := range listed {
		nodes[i] = s.describe(node)
		nodes[i].Placements = placements[node.ID]
		if nodes[i].State == Down {
			nodes[i].InDoubt = int32(len(unconfirmed(node, records)))
		}
	}
	return nodes, nil
}

func (s *Reader) describe(node cluster.Node) Node {
	h, sampled := s.samples.Health(node.ID)
	sized := s.samples.Sizes(node.ID)
	n := Node{
		Name: node.Name, Address: node.Address(), Coordinator: node.ID == topology.CoordinatorID, Routing: node.Routing,
		State: Up, Bytes: sized.Database, SizedAt: sized.At,
		Version: h.Version, WALLevel: h.WALLevel, RetainedWAL: h.RetainedBytes, InDoubt: h.InDoubt,
		Connections: Usage{Used: h.Connections, Limit: h.MaxConnections},
		Prepared:    Usage{Used: h.Prepared, Limit: h.MaxPrepared},
		Slots:       Usage{Used: h.Slots, Limit: h.MaxSlots},
	}
	switch {
	case !sampled:
		n.State = Unknown
	case h.Err != nil:
		n.State, n.Error = Down, pgerr.Describe(h.Err)
	}
	return n
}
