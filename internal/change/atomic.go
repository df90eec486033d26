package change

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

// runAtomic runs a step as one transaction. The coordinator runs all of it
// first, so that a statement that it rejects has touched no worker.
func (j *job) runAtomic(ctx context.Context, index int, r room) error {
	st := j.saved.Steps[index]
	return j.transact(ctx, stepName(index), st.From, r, func(ctx context.Context, txn *fanout.Txn, s *session) error {
		s.routed = st.Kind == Routed
		routers, err := j.watchRouters(ctx, txn, s)
		if err != nil {
			return err
		}
		if err := s.warm(ctx, txn, withIDs(s.tables, st.Tables)); err != nil {
			return err
		}
		effects, err := j.onCoordinator(ctx, s, st)
		if err != nil {
			return err
		}
		together := slices.ContainsFunc(effects, func(e effect) bool { return e.ordered })
		if err := routers.follow(ctx, together, func() error { return j.onWorkers(ctx, txn, s, effects, r) }); err != nil {
			return err
		}
		return j.recordFile(ctx, s, index)
	})
}

// transact runs body atomically, in a session with the settings that the statements before an index have made.
func (j *job) transact(ctx context.Context, name string, from int, r room, body func(context.Context, *fanout.Txn, *session) error) error {
	step := fanout.Step{
		Name: name, Locks: j.spec.Locks, Lanes: r.lanes, Prepared: r.prepared, Session: cluster.Session{AsApplication: true}, Done: jobs.CellDone,
	}
	return fanout.Atomically(ctx, j.run, step, func(ctx context.Context, txn *fanout.Txn) error {
		if err := txn.LockContested(ctx); err != nil {
			return err
		}
		s, err := openSession(ctx, j.run.Cluster, txn.Coordinator, j.nodes, false)
		if err != nil {
			return err
		}
		s.watchLinks = func() { txn.Attempt.AddLinks(txn.Coordinator, j.nodes.Workers()) }
		if err := s.replay(ctx, j.script.Statements[:from]); err != nil {
			return err
		}
		return body(ctx, txn, s)
	})
}

func (j *job) onCoordinator(ctx context.Context, s *session, st step) ([]effect, error) {
	var effects []effect
	for _, statement := range j.script.Statements[st.From:st.To] {
		e, err := s.apply(ctx, statement)
		if err != nil {
			return nil, err
		}
		if err := j.foreseen(st, e); err != nil {
			return nil, err
		}
		if len(e.tasks) > 0 {
			effects = append(effects, e)
		}
	}
	if len(effects) == 0 || !s.opaque {
		return effects, nil
	}
	// Our lanes would wait for the link's locks, and the coordinator could not prepare.
	linked, err := s.q.LinkUsed(ctx)
	if err == nil && linked {
		err = refusef("link_in_step", "A function, trigger or DO block reached a distributed table in a step that also changes the workers. "+
			"Put COMMIT before and after the statement that does, to make it a step of its own.")
	}
	return effects, err
}

func (j *job) onWorkers(ctx context.Context, txn *fanout.Txn, s *session, effects []effect, r room) error {
	var tasks []task
	ordered := true
	for _, lanes := range r.lanes {
		ordered = ordered && lanes == 1
	}
	for _, e := range effects {
		tasks, ordered = append(tasks, e.tasks...), ordered || e.ordered
	}
	arrange := j.unitsByShard
	if ordered {
		arrange = j.unitsInOrder
	}
	if err := txn.Run(ctx, arrange(tasks, r.sizes), ordered); err != nil {
		return err
	}
	for _, e := range effects {
		for _, f := range e.fills {
			if err := f.settle(ctx, txn, s.workers); err != nil {
				return err
			}
		}
	}
	return nil
}

// unitsInOrder runs task after task, on one lane per worker.
func (j *job) unitsInOrder(tasks []task, sizes sizes) []fanout.Unit {
	var units []fanout.Unit
	current := map[cluster.NodeID]*environment{}
	for _, t := range tasks {
		statements := j.statements(t)
		for index, node := range t.nodes {
			unit := fanout.Unit{Node: node}
			if current[node] != t.settings {
				unit, current[node] = fanout.Plain(node, t.settings.statements(true)...), t.settings
			}
			unit.Statements, unit.Bytes = append(unit.Statements, statements(index)...), sizes[t.table.ID][index]
			units = append(units, unit)
		}
	}
	return units
}

// unitsByShard keeps all the work on one shard index of a group together, so that no lane waits for another.
func (j *job) unitsByShard(tasks []task, sizes sizes) []fanout.Unit {
	var units []fanout.Unit
	first, current := map[int32]int{}, map[int32]*environment{}
	var counted []int32
	for _, t := range tasks {
		group := t.table.GroupID
		if _, known := first[group]; !known {
			first[group] = len(units)
			for _, node := range t.nodes {
				units = append(units, fanout.Unit{Node: node})
			}
		}
		var settings []fanout.Statement
		if current[group] != t.settings {
			settings, current[group] = fanout.Plain(0, t.settings.statements(true)...).Statements, t.settings
		}
		statements := j.statements(t)
		for index := range t.nodes {
			unit := &units[first[group]+index]
			unit.Statements = append(append(unit.Statements, settings...), statements(index)...)
			if !slices.Contains(counted, t.table.ID) {
				unit.Bytes += sizes[t.table.ID][index]
			}
		}
		counted = appendNew(counted, t.table.ID)
	}
	return units
}

// statements shows a task's placements, and returns the way to each one's statements.
func (j *job) statements(t task) func(index int) []fanout.Statement {
	var name string
	var shown int
	if t.table.ID != 0 {
		name = t.table.Name.String()
		shown = j.run.Track(name, t.nodes)
	}
	return func(index int) []fanout.Statement {
		var statements []fanout.Statement
		for _, sql := range t.sql(index) {
			statements = append(statements, fanout.Statement{SQL: sql, Table: name, Cell: jobs.Cell{Table: shown, Shard: index}})
		}
		return statements
	}
}

// recordFile lists the file as applied, in the transaction of its last step.
func (j *job) recordFile(ctx context.Context, s *session, index int) error {
	if !j.spec.Record || index < len(j.saved.Steps)-1 {
		return nil
	}
	return s.q.RecordAppliedFile(ctx, queries.RecordAppliedFileParams{Name: j.spec.Name, Checksum: j.spec.Checksum, JobID: j.run.ID})
}
