// Package capacity checks, before any lock is taken, that each node has room
// for a job: need against have, and the setting to raise.
package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Need is the least that a job must have on one node.
type Need struct {
	Node        cluster.Node
	Connections int
	Prepared    int
	// Locks is the entries in the lock table that its largest transaction holds.
	Locks int
	// Slots is its replication slots, each with a WAL sender.
	Slots int
}

// Check is one comparison of need against have.
type Check struct {
	Node    string `json:"node"`
	What    string `json:"what"`
	Setting string `json:"setting"`
	Need    int    `json:"need"`
	Have    int    `json:"have"`
}

// OK reports whether there is enough.
func (c Check) OK() bool { return c.Need <= c.Have }

// Report is what was measured.
type Report struct {
	Checks   []Check
	Problems []verdict.Problem
	// Connections and Prepared are the room that each node has for all of this cluster's jobs.
	Connections, Prepared topology.Counts
	Headroom              map[topology.NodeID]Headroom
	// Unreachable is the error of a node that did not answer, if any.
	Unreachable error
}

// Err returns the error of a node that did not answer, for which a job waits, or else a refusal for the problems.
func (r Report) Err() error { return cmp.Or(r.Unreachable, verdict.Refuse(r.Problems...)) }

// Measure compares needs with what the nodes have now.
func Measure(ctx context.Context, c *cluster.Cluster, needs []Need) Report {
	return Read(ctx, c, nodesOf(needs)).Compare(ctx, needs)
}

func nodesOf(needs []Need) cluster.Nodes {
	nodes := make(cluster.Nodes, len(needs))
	for i, need := range needs {
		nodes[i] = need.Node
	}
	return nodes
}

// Compare waits for the nodes that are needed, and for no other.
//
// Spare connections count as taken, since they may lead to another database of
// the same server. Where that leaves little room, it closes them and looks again.
func (readings Readings) Compare(ctx context.Context, needs []Need) Report {
	r := readings.compare(ctx, needs)
	tight := slices.ContainsFunc(needs, func(need Need) bool {
		room, measured := r.Connections[need.Node.ID]
		return measured && room < need.Connections+cluster.WorkerSpares
	})
	if !tight || r.Unreachable != nil {
		return r
	}
	readings.cluster.CloseSpares(ctx)
	return Read(ctx, readings.cluster, nodesOf(needs)).compare(ctx, needs)
}

func (readings Readings) compare(ctx context.Context, needs []Need) Report {
	headrooms, errs := make([]Headroom, len(needs)), make([]error, len(needs))
	for i, need := range needs {
		headrooms[i], errs[i] = readings.byNode[need.Node.ID].wait(ctx)
	}

	r := Report{Connections: topology.Counts{}, Prepared: topology.Counts{}, Headroom: map[topology.NodeID]Headroom{}}
	for i, need := range needs {
		if errs[i] != nil {
			r.Unreachable = errs[i]
			r.Problems = append(r.Problems, verdict.Problemf("node_unreachable", "Cannot reach %s.", pgerr.Describe(errs[i])))
			continue
		}
		// Nodes that are databases of one server share its limits.
		total, sharing := Need{Node: need.Node, Slots: need.Slots}, 0
		for j, other := range needs {
			if headrooms[j].ServerKey == headrooms[i].ServerKey {
				total.Connections += other.Connections
				total.Prepared += other.Prepared
				total.Locks += other.Locks
				sharing++
			}
		}
		h := headrooms[i]
		r.compare(total, h)
		r.Headroom[need.Node.ID] = h
		r.Connections[need.Node.ID] = need.Connections + (h.FreeConnections()-total.Connections)/sharing
		r.Prepared[need.Node.ID] = need.Prepared + (h.FreePrepared()-total.Prepared)/sharing
	}
	return r
}

func (r *Report) compare(need Need, h Headroom) {
	node := need.Node.Name
	shortBy := func(c Check) int { return c.Need - c.Have }

	c := Check{node, "connections", "max_connections", need.Connections, h.FreeConnections()}
	r.add("connections", c, h.MaxConnections, int(h.MaxConnections)+2*shortBy(c)+5)
	c = Check{node, "prepared transactions", "max_prepared_transactions", need.Prepared, h.FreePrepared()}
	r.add("prepared_transactions", c, h.MaxPrepared, int(h.MaxPrepared)+cluster.DefaultMaxConnections)
	c = Check{node, "lock table entries", "max_locks_per_transaction", need.Locks, h.LockTable()}
	r.add("lock_table", c, h.MaxLocks, 2*need.Locks/h.lockHolders()+1)
	c = Check{node, "replication slots", "max_replication_slots", need.Slots, int(h.MaxSlots - h.UsedSlots)}
	r.add("replication_slots", c, h.MaxSlots, int(h.MaxSlots)+shortBy(c))
	c = Check{node, "WAL senders", "max_wal_senders", need.Slots, int(h.MaxSenders - h.UsedSenders)}
	r.add("wal_senders", c, h.MaxSenders, int(h.MaxSenders)+shortBy(c))

	if need.Slots > 0 && h.WALLevel != "logical" {
		r.Problems = append(r.Problems, verdict.Problemf("wal_level",
			"%s has wal_level = %s, and streaming changes needs logical. Set it and restart the server.", node, h.WALLevel,
		).WithAdminFix("ALTER SYSTEM SET wal_level = logical;"))
	}
}

func (r *Report) add(code string, c Check, current int32, enough int) {
	if c.Need == 0 {
		return
	}
	r.Checks = append(r.Checks, c)
	if !c.OK() {
		r.Problems = append(r.Problems, verdict.Problemf(code,
			"%s has too few free %s: need %d, have %d. Raise %s from %d to %d and restart the server.",
			c.Node, c.What, c.Need, c.Have, c.Setting, current, enough,
		).WithAdminFix(fmt.Sprintf("ALTER SYSTEM SET %s = %d;", c.Setting, enough)))
	}
}
