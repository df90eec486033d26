package change

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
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
func (j *job) runConcurrent(ctx context.Context, index int, r resources) error {
	st := j.saved.Steps[index]
	at := st.From
	for isSettingOrTxnControl(j.file.script.Statement(at)) {
		at++
	}
	e, err := j.rehearseOne(ctx, at)
	if err != nil {
		return err
	}
	if err := j.checkAgainstPlan(ctx, st, e); err != nil {
		return err
	}
	// Recorded leftovers mean that an earlier owner of the job was interrupted. Only a build of the same index can reuse them.
	resumed := len(j.saved.Leftovers) > 0
	if resumed && (e.standalone.build == nil || j.saved.LeftoverStep != stepName(index) || j.saved.Leftovers[0].Index != e.standalone.build.Name) {
		if err := j.dropLeftovers(ctx); err != nil {
			return err
		}
		return j.runConcurrent(ctx, index, r)
	}
	if !resumed {
		if err := j.recordLeftovers(ctx, stepName(index), e.standalone.leftovers); err != nil {
			return err
		}
	}

	run := j.maintainPlacements
	if e.standalone.build != nil {
		if err := j.checkIndexNameFree(ctx, *e.standalone.build); err != nil {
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
	return j.transact(ctx, stepName(index), at, resources{}, func(ctx context.Context, _ *fanout.Txn, s *session) error {
		if err := s.exec(ctx, e.standalone.onCommit...); err != nil {
			return atStatement(j.file.script.Statement(at), err)
		}
		return j.recordFile(ctx, s, index)
	})
}

// isSettingOrTxnControl reports whether a statement is SET, BEGIN or COMMIT, which never makes a step of its own.
func isSettingOrTxnControl(st script.Statement) bool {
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
		s, err := openSession(ctx, c, conn, j.nodes, j.origin(), true)
		if err == nil {
			err = s.replay(ctx, j.file, at)
		}
		if err == nil {
			e, err = s.apply(ctx, j.file.script.Statement(at))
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
	return j.transact(ctx, name, at, resources{}, func(ctx context.Context, txn *fanout.Txn, s *session) error {
		op, template := s.operation(j.file.script.Statement(at)), ddl.Template(e.tables[0])
		if err := s.exec(ctx, ddl.CreateIndex(template, *e.standalone.build)); err != nil {
			return err
		}
		if err := op.syncSharedObjects(ctx, e.tables); err != nil {
			return err
		}
		if err := s.exec(ctx, ddl.Index.Drop(template.Sibling(e.standalone.build.Name))); err != nil {
			return err
		}
		if err := op.finish(ctx); err != nil {
			return err
		}
		var work backlog
		work.add(op.out)
		return j.onWorkers(ctx, txn, s, work, resources{})
	})
}

// nodeWork is the statements for one placement, or for the coordinator. Each of them commits by itself.
type nodeWork struct {
	node       topology.NodeID
	statements []string
	// table is empty, and cell means nothing, on the coordinator.
	table string
	cell  jobs.Cell
	bytes int64
}

func (j *job) maintainPlacements(ctx context.Context, e effect, r resources) error {
	var pending []nodeWork
	if len(e.standalone.local) > 0 {
		local := nodeWork{node: topology.CoordinatorID, statements: e.standalone.local}
		if e.standalone.role != "" {
			local.statements = append([]string{"SET ROLE " + sqltext.Ident(e.standalone.role)}, local.statements...)
		}
		pending = append(pending, local)
	}
	for _, t := range e.tasks {
		pending = append(pending, j.splitByPlacement(t, r.sizes)...)
	}
	return j.runOnNodes(ctx, pending, e.standalone, r.lanes)
}

func (j *job) splitByPlacement(t task, sizes sizes) []nodeWork {
	name := t.table.Name.String()
	shown := j.run.ShowTable(name, t.nodes)
	pending := make([]nodeWork, len(t.nodes))
	for index, node := range t.nodes {
		pending[index] = nodeWork{node, t.sql(index), name, jobs.Cell{Table: shown, Shard: index}, sizes[t.table.ID][index]}
		j.run.Mark(jobs.CellQueued, pending[index].cell)
	}
	return pending
}

// runOnNodes runs the coordinator's work, and then the workers', with the largest placements first.
func (j *job) runOnNodes(ctx context.Context, pending []nodeWork, how standalone, lanes topology.Counts) error {
	slices.SortStableFunc(pending, func(a, b nodeWork) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, coordinator := range []bool{true, false} {
		queues, counts := map[topology.NodeID]chan nodeWork{}, topology.Counts{}
		for _, c := range pending {
			if (c.node == topology.CoordinatorID) != coordinator {
				continue
			}
			if queues[c.node] == nil {
				queues[c.node] = make(chan nodeWork, len(pending))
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
				if err := j.runNodeWork(ctx, watch, conn, c, how.blocking); err != nil {
					return err
				}
				if how.build != nil {
					fault.At(ctx, fault.AfterShardIndex)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// preamble returns the settings for a lane. It sets no lock timeout unless the statement blocks the application, since a concurrent index
// build must wait for old snapshots to end.
func (s standalone) preamble(policy lockwait.Policy) []string {
	var statements []string
	if s.settings != nil {
		statements = s.settings.statements(false)
	}
	if s.blocking {
		statements = append(statements, fmt.Sprintf("SET lock_timeout = %d", policy.Timeout.Milliseconds()))
	}
	return statements
}

func (j *job) runNodeWork(ctx context.Context, watch *lockwait.Watch, conn *cluster.Conn, c nodeWork, blocking bool) error {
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
