// Package fanout runs per-placement work on a bounded number of connections
// per node, either as one atomic step or piece by piece.
package fanout

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
)

const (
	// A batch is one round trip. It is full at batchUnits units, or once its
	// units' bytes make the round trip negligible.
	batchUnits = 128
	batchBytes = 1 << 20
)

// Statement is exactly one SQL statement.
type Statement struct {
	SQL string
	// Table and Cell say which placement it concerns. Table is empty if none.
	Table string
	Cell  jobs.Cell
	// Rows, if set, is raised by the number of rows that it writes.
	Rows *atomic.Int64
}

// Unit is a list of statements that run in order on one lane, such as all the work for one shard index of a group.
type Unit struct {
	Node       topology.NodeID
	Statements []Statement
	// Bytes is the data that the unit reads or writes; 0 for catalog work.
	Bytes int64
}

// UnitOn returns a unit of statements that concern no placement.
func UnitOn(node topology.NodeID, statements ...string) Unit {
	return PlacementUnit(node, "", jobs.Cell{}, statements)
}

// PlacementUnit returns a unit whose statements all concern one placement.
func PlacementUnit(node topology.NodeID, table string, cell jobs.Cell, statements []string) Unit {
	unit := Unit{Node: node}
	for _, sql := range statements {
		unit.Statements = append(unit.Statements, Statement{SQL: sql, Table: table, Cell: cell})
	}
	return unit
}

// queue hands one node's units to its lanes.
type queue struct {
	mu    sync.Mutex
	units []Unit
	// maxUnits is the most units that one batch may have.
	maxUnits int
}

// queuesByNode splits units by node. With several lanes the largest units go first, so that the last one to finish is small. A
// single lane keeps the given order.
func queuesByNode(units []Unit, lanes topology.Counts, maxUnits int) map[topology.NodeID]*queue {
	byNode := map[topology.NodeID]*queue{}
	for _, unit := range units {
		if byNode[unit.Node] == nil {
			byNode[unit.Node] = &queue{maxUnits: maxUnits}
		}
		byNode[unit.Node].units = append(byNode[unit.Node].units, unit)
	}
	for node, q := range byNode {
		if n := lanes[node]; n > 1 {
			slices.SortStableFunc(q.units, func(a, b Unit) int { return cmp.Compare(b.Bytes, a.Bytes) })
			q.maxUnits = min(maxUnits, max(1, len(q.units)/(4*n)))
		}
	}
	return byNode
}

// next returns the statements of the next batch, or none when all are taken.
func (q *queue) next() []Statement {
	q.mu.Lock()
	defer q.mu.Unlock()
	var batch []Statement
	var bytes int64
	for taken := 0; len(q.units) > 0 && (len(batch) == 0 || taken < q.maxUnits && bytes < batchBytes); taken++ {
		batch, bytes = append(batch, q.units[0].Statements...), bytes+q.units[0].Bytes
		q.units = q.units[1:]
	}
	return batch
}

func cellsOf(batch []Statement) []jobs.Cell {
	var cells []jobs.Cell
	for _, s := range batch {
		if s.Table != "" {
			cells = append(cells, s.Cell)
		}
	}
	return cells
}

// runBatch runs a batch in one round trip. If a statement fails, it marks that statement's placement as failed.
func runBatch(ctx context.Context, run *jobs.Run, watch *lockwait.Watch, conn *cluster.Conn, batch []Statement) error {
	cells := cellsOf(batch)
	run.Mark(jobs.CellRunning, cells...)
	watch.Working(conn, cells)
	defer watch.Working(conn, nil)
	statements := make([]string, len(batch))
	for i, s := range batch {
		statements[i] = s.SQL
	}
	results, err := conn.RunWithResults(ctx, statements)
	for i, s := range batch[:min(len(results), len(batch))] {
		if s.Rows != nil {
			s.Rows.Add(results[i].CommandTag.RowsAffected())
		}
	}
	if err == nil || ctx.Err() != nil || pgerr.IsUnreachable(err) || len(results) >= len(batch) || batch[len(results)].Table == "" {
		return conn.Node.Wrap(err)
	}
	failed := batch[len(results)]
	return run.Fail(failed.Cell, conn.Node.WrapShard(failed.Table, failed.Cell.Shard, err))
}
