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
	// condenseAbove is the size of a script whose tasks are too many to keep their statements' trees.
	condenseAbove = 16 << 10
	// batchWeight bounds the SQL that is spelled out for the workers at one time.
	batchWeight = 16 << 20
	// statementWeight is about what a statement on its way to a worker takes beyond its text.
	statementWeight = 200
)

// backlog is the work that a step has for the workers, once the coordinator has done its part.
type backlog struct {
	// condense makes tasks keep their SQL, rather than what it is made from.
	condense bool

	tasks []task
	fills []fill
	// ordered says that some tasks conflict on something that a worker's shards share.
	ordered bool
	// weight is that of the tasks' statements for one shard.
	weight  int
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
			b.weight += len(sql) + statementWeight
		}
		if b.condense {
			t.sql = condensed(t, first)
		}
		b.tasks = append(b.tasks, t)
	}
}

// condensed returns a task's SQL as the first shard's with other schemas, if that is right for every shard.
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

func (j *job) onWorkers(ctx context.Context, txn *fanout.Txn, s *session, work backlog, r room) error {
	oneLane := true
	for _, lanes := range r.lanes {
		oneLane = oneLane && lanes == 1
	}
	// Work on one shard that does not fit in a batch can stay in one transaction only if its worker has one lane.
	ordered := oneLane || work.ordered || work.weight > batchWeight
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
		if err := f.settle(ctx, txn, s.workers); err != nil {
			return err
		}
	}
	return nil
}

// batches gathers units until they weigh batchWeight.
func batches(units iter.Seq[fanout.Unit]) iter.Seq[[]fanout.Unit] {
	return func(yield func([]fanout.Unit) bool) {
		var batch []fanout.Unit
		weight := 0
		for unit := range units {
			for _, statement := range unit.Statements {
				weight += len(statement.SQL) + statementWeight
			}
			if batch = append(batch, unit); weight < batchWeight {
				continue
			}
			if !yield(batch) {
				return
			}
			batch, weight = nil, 0
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

// unitsInOrder runs task after task, on one lane per worker.
func unitsInOrder(tasks []task, shown tracked, sizes sizes) iter.Seq[fanout.Unit] {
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
func unitsByShard(tasks []task, shown tracked, sizes sizes) iter.Seq[fanout.Unit] {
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

// tracked holds, for each table that has tasks, a statement without SQL that says where the job's progress shows it.
type tracked map[*target]fanout.Statement

// track shows the placements of some tasks.
func (j *job) track(tasks []task) tracked {
	shown := tracked{}
	for _, t := range tasks {
		if _, known := shown[t.target]; !known && t.table.ID != 0 {
			name := t.table.Name.String()
			shown[t.target] = fanout.Statement{Table: name, Cell: jobs.Cell{Table: j.run.ShowTable(name, t.nodes)}}
		}
	}
	return shown
}

func (shown tracked) statements(t task, index int) []fanout.Statement {
	var statements []fanout.Statement
	for _, sql := range t.sql(index) {
		statement := shown[t.target]
		statement.SQL, statement.Cell.Shard = sql, index
		statements = append(statements, statement)
	}
	return statements
}
