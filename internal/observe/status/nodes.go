package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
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
	Name        string `json:"name"`
	Address     string `json:"address"`
	Coordinator bool   `json:"coordinator"`
	Routing     bool   `json:"routing"`
	Draining    bool   `json:"draining"`
	// LinkAddress is where routers find it, if not at Address.
	LinkAddress string    `json:"link_address"`
	State       NodeState `json:"state"`
	Error       string    `json:"error,omitempty"`
	Placements  int64     `json:"placements"`
	Bytes       int64     `json:"bytes"`
	// SizedAt is when Bytes, and the sizes of the node's tables, were sampled.
	SizedAt time.Time `json:"sized_at,omitzero"`

	// These are known while the node is up.
	Version     string `json:"version"`
	WALLevel    string `json:"wal_level"`
	ReadOnly    bool   `json:"read_only"`
	Connections Usage  `json:"connections"`
	Prepared    Usage  `json:"prepared_transactions"`
	Slots       Usage  `json:"replication_slots"`
	RetainedWAL int64  `json:"retained_wal_bytes"`

	// InDoubt counts, for a node that is down, the commits that it has not confirmed.
	InDoubt int32 `json:"in_doubt"`

	// OtherDatabase says that the database at its address is empty, or is another node.
	OtherDatabase bool `json:"other_database"`
	// WentBack says how it has gone back in time, if it has.
	WentBack string `json:"went_back,omitempty"`
	// Links holds those that lead to it, as last sampled.
	Links []Link `json:"links"`
	// LinkLacks holds the options of its URL that its links cannot have.
	LinkLacks []string `json:"link_lacks,omitempty"`
	// RotationDue says that a routing worker which was removed still has its link's password.
	RotationDue bool `json:"rotation_due"`
}

// Link is one router's link to a node. Error is empty if a row could be read through it.
type Link struct {
	Router string `json:"router"`
	Error  string `json:"error,omitempty"`
}

// Sound reports whether the application can use the node.
func (n Node) Sound() bool {
	return n.State == Up && !n.OtherDatabase && n.WentBack == "" && !slices.ContainsFunc(n.Links, func(l Link) bool { return l.Error != "" })
}

// Node returns the node that has a name.
func (s *Reader) Node(ctx context.Context, name string) (Node, error) {
	nodes, err := s.Nodes(ctx)
	if i := slices.IndexFunc(nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return nodes[i], nil
	}
	return Node{}, cmp.Or(err, fmt.Errorf("node %q: %w", name, verdict.ErrNotFound))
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
	due, err := s.cluster.Queries.ListDueRotations(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the rotations that are due: %w", err)
	}
	nodes := make([]Node, len(listed))
	for i, node := range listed {
		nodes[i] = s.describe(node, listed)
		nodes[i].RotationDue = slices.ContainsFunc(due, func(d queries.ShardhelmDueRotation) bool { return d.NodeID == int32(node.ID) && len(d.CutOff) > 0 })
		nodes[i].Placements = placements[node.ID]
		if nodes[i].State == Down {
			nodes[i].InDoubt = int32(len(unconfirmed(node, records)))
		}
	}
	return nodes, nil
}

func (s *Reader) describe(node cluster.Node, all cluster.Nodes) Node {
	h, sampled := s.samples.Health(node.ID)
	sized := s.samples.Sizes(node.ID)
	n := Node{
		Name: node.Name, Address: node.Address(), Coordinator: node.ID == topology.CoordinatorID, Routing: node.Routing,
		Draining: node.Draining, LinkAddress: node.LinkAddress(), LinkLacks: node.LinkLacks(), Links: []Link{},
		State: Up, Bytes: sized.Database, SizedAt: sized.At,
		Version: h.Version, WALLevel: h.WALLevel, RetainedWAL: h.RetainedBytes, InDoubt: h.InDoubt,
		Connections: Usage{Used: h.Connections, Limit: h.MaxConnections},
		ReadOnly:    h.ReadOnly,
		Prepared:    Usage{Used: h.Prepared, Limit: h.MaxPrepared},
		Slots:       Usage{Used: h.Slots, Limit: h.MaxSlots},
	}
	switch {
	case !sampled:
		n.State = Unknown
	case h.Err != nil:
		n.State, n.Error = Down, pgerr.Describe(h.Err)
	}
	identity, _ := s.samples.Identity(node.ID)
	if n.OtherDatabase = identity.Other; identity.Generation.WorkerLost() > 0 {
		n.WentBack = identity.Generation.Describe(node.Name)
	}
	for _, other := range all {
		if theirs, _ := s.samples.Identity(other.ID); n.Coordinator && theirs.Generation.CoordinatorLost() > 0 {
			n.WentBack = theirs.Generation.Describe(other.Name)
		}
		if err, read := s.samples.Links(other.ID)[node.ID]; err != nil {
			n.Links = append(n.Links, Link{Router: other.Name, Error: pgerr.Describe(err)})
		} else if read {
			n.Links = append(n.Links, Link{Router: other.Name})
		}
	}
	return n
}
