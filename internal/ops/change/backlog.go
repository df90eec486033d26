package change

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
)

const (
	// condenseAbove is the script size above which tasks keep only their SQL, since their parse trees would take too much memory.
	condenseAbove = 16 << 10
	// batchBytes bounds the memory of the SQL that is generated for the workers at one time.
	batchBytes = 16 << 20
	// statementOverhead estimates the bytes that a queued statement takes in addition to its text.
	statementOverhead = 200
)

// backlog is the work that a step has for the workers, once the coordinator has done its part.
type backlog struct {
	// condense makes tasks keep their SQL text instead of the parse trees from which it is generated.
	condense bool

	tasks   []task
	fills   []fill
	results []pendingResult
	// ordered says that some tasks conflict on something that a worker's shards share.
	ordered bool
	// size is the memory that the tasks' statements take for one shard.
	size    int
	targets map[topology.Table]*target
}

func (b *backlog) add(e effect) {
	if len(e.tasks) == 0 {
		return
	}
	if b.targets == nil {
		b.targets = map[topology.Table]*target{}
	}
	b.ordered, b.fills = b.ordered || e.ordered, append(b.fills, e.fills...)
	for _, t := range e.tasks {
		if b.targets[t.table] == nil {
			b.targets[t.table] = t.target
		}
		t.target = b.targets[t.table]
		if last := len(b.tasks) - 1; last >= 0 && b.tasks[last].settings.repeatedBy(t.settings) {
			t.settings = b.tasks[last].settings
		}
		first := t.sql(0)
		for _, sql := range first {
			b.size += len(sql) + statementOverhead
		}
		if b.condense {
			t.sql = condensed(t, first)
		}
		b.tasks = append(b.tasks, t)
	}
}

// condensed returns a function that derives each shard's SQL from the first shard's by replacing the schema name. If that would be wrong
// for some shard, it returns the task's own function.
func condensed(t task, first []string) func(index int) []string {
	group := t.table.GroupID
	sql := func(index int) []string {
		prefix := ddl.ShardPrefix(group)
		statements := make([]string, len(first))
		for i, statement := range first {
			statements[i] = strings.ReplaceAll(statement, prefix+"0_", prefix+strconv.Itoa(index)+"_")
		}
		return statements
	}
	for index := 1; index < len(t.nodes); index++ {
		if !slices.Equal(sql(index), t.sql(index)) {
			return t.sql
		}
	}
	return sql
}

func (j *job) onWorkers(ctx context.Context, txn *fanout.Txn, s *session, work backlog, r resources) error {
	oneLane := true
	for _, lanes := range r.lanes {
		oneLane = oneLane && lanes == 1
	}
	// Work on one shard that does not fit in a batch can stay in one transaction only if its worker has one lane.
	ordered := oneLane || work.ordered || work.size > batchBytes
	arrange := unitsByShard
	if ordered {
		arrange = unitsInOrder
	}
	for batch := range batches(arrange(work.tasks, j.track(work.tasks), r.sizes)) {
		if err := txn.Run(ctx, batch, ordered); err != nil {
			return err
		}
	}
	for _, f := range work.fills {
		if err := f.advanceSequence(ctx, txn, s.workers); err != nil {
			return err
		}
	}
	return nil
}

// batches groups units into batches of about batchBytes bytes.
func batches(units iter.Seq[fanout.Unit]) iter.Seq[[]fanout.Unit] {
	return func(yield func([]fanout.Unit) bool) {
		var batch []fanout.Unit
		size := 0
		for unit := range units {
			for _, statement := range unit.Statements {
				size += len(statement.SQL) + statementOverhead
			}
			if batch = append(batch, unit); size < batchBytes {
				continue
			}
			if !yield(batch) {
				return
			}
			batch, size = nil, 0
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

// unitsInOrder runs task after task, on one lane per worker.
func unitsInOrder(tasks []task, shown progressCells, sizes sizes) iter.Seq[fanout.Unit] {
	return func(yield func(fanout.Unit) bool) {
		current := map[topology.NodeID]*environment{}
		for _, t := range tasks {
			for index, node := range t.nodes {
				unit := fanout.Unit{Node: node}
				if current[node] != t.settings {
					unit, current[node] = fanout.UnitOn(node, t.settings.statements(true)...), t.settings
				}
				unit.Statements, unit.Bytes = append(unit.Statements, shown.statements(t, index)...), sizes[t.table.ID][index]
				if !yield(unit) {
					return
				}
			}
		}
	}
}

// unitsByShard keeps all the work on one shard index of a group together, so that no lane waits for another.
func unitsByShard(tasks []task, shown progressCells, sizes sizes) iter.Seq[fanout.Unit] {
	var groups []int32
	byGroup := map[int32][]task{}
	for _, t := range tasks {
		group := t.table.GroupID
		groups, byGroup[group] = appendNew(groups, group), append(byGroup[group], t)
	}
	return func(yield func(fanout.Unit) bool) {
		for _, group := range groups {
			for index, node := range byGroup[group][0].nodes {
				unit := fanout.Unit{Node: node}
				var current *environment
				var counted []int32
				for _, t := range byGroup[group] {
					if current != t.settings {
						unit.Statements, current = append(unit.Statements, fanout.UnitOn(node, t.settings.statements(true)...).Statements...), t.settings
					}
					unit.Statements = append(unit.Statements, shown.statements(t, index)...)
					if !slices.Contains(counted, t.table.ID) {
						unit.Bytes, counted = unit.Bytes+sizes[t.table.ID][index], append(counted, t.table.ID)
					}
				}
				if !yield(unit) {
					return
				}
			}
		}
	}
}

// progressCells holds, for each table that has tasks, a statement without SQL whose Table and Cell locate the table in the job's progress.
type progressCells map[*target]fanout.Statement

// track adds the placements of some tasks to the job's progress.
func (j *job) track(tasks []task) progressCells {
	shown := progressCells{}
	for _, t := range tasks {
		if _, known := shown[t.target]; !known && t.table.ID != 0 {
			name := t.table.Name.String()
			shown[t.target] = fanout.Statement{Table: name, Cell: jobs.Cell{Table: j.run.ShowTable(name, t.nodes)}}
		}
	}
	return shown
}

func (shown progressCells) statements(t task, index int) []fanout.Statement {
	var statements []fanout.Statement
	for _, sql := range t.sql(index) {
		statement := shown[t.target]
		statement.SQL, statement.Cell.Shard, statement.Rows = sql, index, t.rows
		statements = append(statements, statement)
	}
	return statements
}
