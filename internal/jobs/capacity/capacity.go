// Package capacity checks, before any lock is taken, that each node has enough connections, prepared transactions, lock table
// entries and replication slots for a job. For each shortage it names the setting to raise.
package capacity

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Need is the least that a job must have on one node.
type Need struct {
	Node        cluster.Node
	Connections int
	Prepared    int
	// Locks is the number of lock table entries that the job's largest transaction holds.
	Locks int
	// Slots is the number of replication slots that the job uses. Each also takes a WAL sender.
	Slots int
}

// Check compares how much of one resource a job needs on a node with how much is free.
type Check struct {
	Node    string `json:"node"`
	What    string `json:"what"`
	Setting string `json:"setting"`
	Need    int    `json:"need"`
	Have    int    `json:"have"`
}

// OK reports whether there is enough.
func (c Check) OK() bool { return c.Need <= c.Have }

// Report is the result of comparing a job's needs with the nodes' headroom.
type Report struct {
	Checks   []Check
	Problems []verdict.Problem
	// Connections and Prepared are how many of each a node can give to all of this cluster's jobs together.
	Connections, Prepared topology.Counts
	Headroom              map[topology.NodeID]Headroom
	// Unreachable is the error of a node that did not answer, if any.
	Unreachable error
}

// Err returns the error of an unreachable node, which makes a job wait and try again. Otherwise it returns a refusal with the
// problems, or nil if there are none.
func (r Report) Err() error { return cmp.Or(r.Unreachable, verdict.Refuse(r.Problems...)) }

// Measure compares needs with what the nodes have now.
//
// Spare connections count as used, since they may lead to another database of the same server. If that leaves few connections
// free, Measure closes the spares and measures again.
func Measure(ctx context.Context, c *cluster.Cluster, needs []Need) Report {
	r := compareAll(needs, measureAll(ctx, c, needs))
	nearLimit := slices.ContainsFunc(needs, func(need Need) bool {
		free, measured := r.Connections[need.Node.ID]
		return measured && free < need.Connections+cluster.WorkerSpares
	})
	if !nearLimit || r.Unreachable != nil {
		return r
	}
	c.CloseSpares(ctx)
	return compareAll(needs, measureAll(ctx, c, needs))
}

func compareAll(needs []Need, readings []reading) Report {
	r := Report{Connections: topology.Counts{}, Prepared: topology.Counts{}, Headroom: map[topology.NodeID]Headroom{}}
	for i, need := range needs {
		if readings[i].err != nil {
			r.Unreachable = readings[i].err
			r.Problems = append(r.Problems, verdict.Problemf("node_unreachable", "Cannot reach %s.", pgerr.Describe(readings[i].err)))
			continue
		}
		// Nodes that are databases of one server share its limits.
		total, sharing := Need{Node: need.Node, Slots: need.Slots}, 0
		for j, other := range needs {
			if readings[j].headroom.ServerKey == readings[i].headroom.ServerKey {
				total.Connections += other.Connections
				total.Prepared += other.Prepared
				total.Locks += other.Locks
				sharing++
			}
		}
		h := readings[i].headroom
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
		).WithAdminFix(ddl.AlterSystem("wal_level", "logical")+";"))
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
		).WithAdminFix(ddl.AlterSystem(c.Setting, strconv.Itoa(enough))+";"))
	}
}
