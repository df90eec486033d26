package views

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
)

// mapRow is one worker's line of a placement map.
type mapRow struct {
	worker string
	shards []int
}

type cellName struct {
	state jobs.CellState
	name  string
}

// cellNames returns the legend, in the order that a placement goes through.
func cellNames(ended bool) []cellName {
	outcomes := []cellName{{jobs.CellDone, "done"}, {jobs.CellFailed, "failed"}}
	if ended {
		return append(outcomes, cellName{jobs.CellQueued, "not done"})
	}
	return append([]cellName{
		{jobs.CellQueued, "queued"},
		{jobs.CellRunning, "running"},
		{jobs.CellBlocked, "waiting for a lock"},
		{jobs.CellStreaming, "streaming"},
		{jobs.CellPrepared, "prepared"},
	}, outcomes...)
}

func progressRows(table jobs.TableProgress) []mapRow {
	rows := make([]mapRow, len(table.Workers))
	for i, worker := range table.Workers {
		rows[i].worker = worker
	}
	for shard, i := range table.Placements {
		rows[i].shards = append(rows[i].shards, shard)
	}
	return byWorker(rows)
}

func shardRows(shards []status.Shard) []mapRow {
	var rows []mapRow
	for _, shard := range shards {
		i := slices.IndexFunc(rows, func(row mapRow) bool { return row.worker == shard.Node })
		if i < 0 {
			i, rows = len(rows), append(rows, mapRow{worker: shard.Node})
		}
		rows[i].shards = append(rows[i].shards, shard.Index)
	}
	return byWorker(rows)
}

// byWorker puts rows in an order that does not depend on where the first shards are. Shorter names go first, so that worker-10
// follows worker-9.
func byWorker(rows []mapRow) []mapRow {
	slices.SortFunc(rows, func(a, b mapRow) int {
		return cmp.Or(cmp.Compare(len(a.worker), len(b.worker)), cmp.Compare(a.worker, b.worker))
	})
	return rows
}

// shardSizes returns nil unless every shard has been sampled.
func shardSizes(shards []status.Shard) []int64 {
	sizes := make([]int64, len(shards))
	for i, shard := range shards {
		if shard.Size == nil {
			return nil
		}
		sizes[i] = shard.Size.Bytes
	}
	return sizes
}

// density chooses a size of cell at which the whole map fits a screen.
func density(rows []mapRow) string {
	cells := 0
	for _, row := range rows {
		cells += len(row.shards)
	}
	switch {
	case cells > 2048:
		return "tiny"
	case cells > 128:
		return "small"
	}
	return "numbered"
}

func cellClass(states jobs.CellStates, shard int) string {
	if shard >= len(states) {
		return ""
	}
	return string(states[shard])
}

func countCells(tables []jobs.TableProgress) map[jobs.CellState]int {
	counts := map[jobs.CellState]int{}
	for _, table := range tables {
		for _, state := range table.States {
			counts[state]++
		}
	}
	return counts
}

func mapID(table int) string { return "map-" + strconv.Itoa(table) }
