package change

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// runConcurrent runs a statement that cannot be in a transaction:
//
//  1. Rehearse it, to learn what it does.
//  2. Record what it may leave behind.
//  3. Run it on the coordinator, and then placement by placement.
//  4. Commit the templates' and routers' part, and with it the step.
func (j *job) runConcurrent(ctx context.Context, index int, r room) error {
	st := j.saved.Steps[index]
	at := st.From
	for onlyMarks(j.script.Statement(at)) {
		at++
	}
	e, err := j.rehearseOne(ctx, at)
	if err != nil {
		return err
	}
	if err := j.foreseen(st, e); err != nil {
		return err
	}
	// An earlier owner was cut off. Only a build of the same index can use what that left.
	resumed := len(j.saved.Strays) > 0
	if resumed && (e.solo.build == nil || j.saved.StrayStep != stepName(index) || j.saved.Strays[0].Index != e.solo.build.Name) {
		if err := j.removeStrays(ctx); err != nil {
			return err
		}
		return j.runConcurrent(ctx, index, r)
	}
	if !resumed {
		if err := j.watchStrays(ctx, stepName(index), e.solo.strays); err != nil {
			return err
		}
	}

	run := j.maintainPlacements
	if e.solo.build != nil {
		if err := j.screenNamesakes(ctx, *e.solo.build); err != nil {
			return err
		}
		if err := j.shareForIndex(ctx, stepName(index)+"-objects", at, e); err != nil {
			return err
		}
		run = j.buildIndex
	}
	if err := run(ctx, e, r); err != nil {
		return err
	}
	return j.transact(ctx, stepName(index), at, room{}, func(ctx context.Context, _ *fanout.Txn, s *session) error {
		if err := s.exec(ctx, e.solo.publish...); err != nil {
			return placed(j.script.Statement(at), err)
		}
		return j.recordFile(ctx, s, index)
	})
}

// onlyMarks reports whether a statement belongs to whichever step it stands in.
func onlyMarks(st script.Statement) bool {
	switch st.Command.(type) {
	case script.Setting, script.Begin, script.Commit:
		return true
	}
	return false
}

func (j *job) rehearseOne(ctx context.Context, at int) (e effect, err error) {
	c := j.run.Cluster
	err = lockwait.Retry(ctx, j.run, j.spec.Locks, func(ctx context.Context, attempt lockwait.Attempt) error {
		conn, err := j.run.Connect(ctx, c.Coordinator(), cluster.Session{AsApplication: true})
		if err != nil {
			return err
		}
		defer conn.Release(ctx)
		attempt.Add(conn)
		if err := conn.Run(ctx, "BEGIN", sqltext.SetLockTimeout(attempt.Budget())); err != nil {
			return err
		}
		s, err := openSession(ctx, c, conn, j.nodes, true)
		if err == nil {
			err = s.replay(ctx, j.script, at)
		}
		if err == nil {
			e, err = s.apply(ctx, j.script.Statement(at))
		}
		return err
	})
	return e, err
}

// shareForIndex commits, ahead of an index's build, the shared objects that it needs.
func (j *job) shareForIndex(ctx context.Context, name string, at int, e effect) error {
	if !slices.ContainsFunc(e.tasks, func(t task) bool { return t.table.ID == 0 }) {
		return nil
	}
	return j.transact(ctx, name, at, room{}, func(ctx context.Context, txn *fanout.Txn, s *session) error {
		op, template := s.operation(j.script.Statement(at)), ddl.Template(e.tables[0])
		if err := s.exec(ctx, ddl.CreateIndex(template, *e.solo.build)); err != nil {
			return err
		}
		if err := op.share(ctx, e.tables); err != nil {
			return err
		}
		if err := s.exec(ctx, ddl.Index.Drop(template.Sibling(e.solo.build.Name))); err != nil {
			return err
		}
		if err := op.finish(ctx); err != nil {
			return err
		}
		var work backlog
		work.add(op.out)
		return j.onWorkers(ctx, txn, s, work, room{})
	})
}

// chore is statements for one placement, or for the coordinator, each of which commits by itself.
type chore struct {
	node       topology.NodeID
	statements []string
	// table is empty, and cell means nothing, on the coordinator.
	table string
	cell  jobs.Cell
	bytes int64
}

func (j *job) maintainPlacements(ctx context.Context, e effect, r room) error {
	var chores []chore
	if len(e.solo.local) > 0 {
		local := chore{node: topology.CoordinatorID, statements: e.solo.local}
		if e.solo.role != "" {
			local.statements = append([]string{"SET ROLE " + sqltext.Ident(e.solo.role)}, local.statements...)
		}
		chores = append(chores, local)
	}
	for _, t := range e.tasks {
		chores = append(chores, j.chores(t, r.sizes)...)
	}
	return j.runChores(ctx, chores, e.solo, r.lanes, func(context.Context) {})
}

func (j *job) chores(t task, sizes sizes) []chore {
	name := t.table.Name.String()
	shown := j.run.ShowTable(name, t.nodes)
	chores := make([]chore, len(t.nodes))
	for index, node := range t.nodes {
		chores[index] = chore{node, t.sql(index), name, jobs.Cell{Table: shown, Shard: index}, sizes[t.table.ID][index]}
		j.run.Mark(jobs.CellQueued, chores[index].cell)
	}
	return chores
}

// runChores runs the coordinator's chores, and then the workers', largest first. It calls done after each.
func (j *job) runChores(ctx context.Context, chores []chore, how solo, lanes topology.Counts, done func(context.Context)) error {
	slices.SortStableFunc(chores, func(a, b chore) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, coordinator := range []bool{true, false} {
		queues, counts := map[topology.NodeID]chan chore{}, topology.Counts{}
		for _, c := range chores {
			if (c.node == topology.CoordinatorID) != coordinator {
				continue
			}
			if queues[c.node] == nil {
				queues[c.node] = make(chan chore, len(chores))
			}
			queues[c.node] <- c
			counts[c.node] = min(counts[c.node]+1, max(1, lanes[c.node]))
		}
		for _, queue := range queues {
			close(queue)
		}
		err := fanout.Lanes(ctx, j.run, counts, func(ctx context.Context, watch *lockwait.Watch, conn *cluster.Conn) error {
			if err := conn.Run(ctx, how.preamble(j.spec.Locks)...); err != nil {
				return err
			}
			for c := range queues[conn.Node.ID] {
				if err := j.runChore(ctx, watch, conn, c, how.blocking); err != nil {
					return err
				}
				done(ctx)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// preamble leaves lock waits unbounded where nobody queues behind them: a concurrent build must outwait old snapshots.
func (s solo) preamble(policy lockwait.Policy) []string {
	var statements []string
	if s.settings != nil {
		statements = s.settings.statements(false)
	}
	if s.blocking {
		statements = append(statements, fmt.Sprintf("SET lock_timeout = %d", policy.Timeout.Milliseconds()))
	}
	return statements
}

func (j *job) runChore(ctx context.Context, watch *lockwait.Watch, conn *cluster.Conn, c chore, blocking bool) error {
	var cells []jobs.Cell
	if c.table != "" {
		cells = append(cells, c.cell)
	}
	j.run.Mark(jobs.CellRunning, cells...)
	watch.Working(conn, cells)
	for _, sql := range c.statements {
		var err error
		if blocking {
			err = j.retrying(ctx, conn, sql)
		} else {
			err = conn.Run(ctx, sql)
		}
		if err != nil && c.table != "" && ctx.Err() == nil && !pgerr.IsUnreachable(err) {
			return j.run.Fail(c.cell, conn.Node.WrapShard(c.table, c.cell.Shard, err))
		}
		if err != nil {
			return err
		}
	}
	j.run.Mark(jobs.CellDone, cells...)
	return nil
}

// retrying runs a statement under the lock policy, for as long as its connection lasts.
func (j *job) retrying(ctx context.Context, conn *cluster.Conn, sql string) error {
	var lost error
	err := lockwait.Retry(ctx, j.run, j.spec.Locks, func(ctx context.Context, attempt lockwait.Attempt) error {
		attempt.Add(conn)
		err := conn.Run(ctx, sql)
		if pgerr.IsUnreachable(err) {
			lost, err = err, nil
		}
		return err
	})
	return cmp.Or(lost, err)
}
