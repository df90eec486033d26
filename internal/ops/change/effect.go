package change

import (
	"slices"
	"sync/atomic"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// txnKind is the kind of transaction that a statement needs its step to be.
type txnKind int

const (
	// anyTxn fits into any transaction.
	anyTxn txnKind = iota
	// preparedTxn has work for workers, so its transaction must be prepared.
	preparedTxn
	// unpreparedTxn goes through a link, or does something else after which a transaction cannot be prepared.
	unpreparedTxn
	// noTxn runs outside any transaction.
	noTxn
)

// effect describes what one statement does, and holds the work that remains once the coordinator has done its part.
type effect struct {
	place   Place
	txnKind txnKind
	// tables holds the distributed and reference tables that it changes, partitions included.
	tables          topology.Tables
	lock            lockwait.Mode
	rewrites, scans bool
	hazards         []verdict.Hazard
	// possibleHazards is set if a strict rehearsal of the statement has failed.
	possibleHazards []verdict.Hazard
	note            string
	rehearsed       bool
	// result is that of a statement which the coordinator has run as written, and rows counts those of a backfill.
	result Result
	rows   *atomic.Int64

	// exclusive and shared are its claims.
	exclusive, shared []string
	// locksPerShard and locksPerRoute are entries in the lock table.
	locksPerShard, locksPerRoute int

	tasks []task
	// ordered says that its tasks conflict on something that a worker's shards share.
	ordered bool
	fills   []fill
	// standalone is set if the statement runs outside a transaction.
	standalone standalone
}

func (e effect) heavy() bool { return e.rewrites || e.scans }

// task is the same work on each placement of a table, or on each worker.
type task struct {
	*target
	// sql returns the statements for the node at an index.
	sql func(index int) []string
	// settings are those under which they run.
	settings *environment
	// rows, if set, counts the rows that they write.
	rows *atomic.Int64
}

// target is where a task runs.
type target struct {
	// table is zero for work that concerns no placement.
	table topology.Table
	nodes []topology.NodeID
}

// standalone is the part of an effect that runs outside a transaction.
type standalone struct {
	// local runs on the coordinator, before the tasks.
	local    []string
	role     string
	settings *environment
	// blocking says that the statements take locks that the application waits for.
	blocking bool
	// build is the index that is built on each placement of the effect's table.
	build *catalog.Index
	// leftovers are indexes that the statement may leave behind.
	leftovers []leftover
	// onCommit is the coordinator's part, which commits once the tasks are done.
	onCommit []string
}

func withIDs(tables topology.Tables, ids []int32) topology.Tables {
	return tables.Where(func(t topology.Table) bool { return slices.Contains(ids, t.ID) })
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
