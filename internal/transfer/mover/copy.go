package mover

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// Copy fills the targets. A copy that had finished is not repeated, and nor is a table that had.
func (m *Mover) Copy(ctx context.Context) error {
	if copied, err := m.copied(ctx); err != nil || copied {
		return err
	}
	if err := retrySnapshot(ctx, m.run, func() error { return m.copyUnfinished(ctx) }); err != nil {
		return fmt.Errorf("copy the rows: %w", err)
	}
	fault.At(ctx, fault.AfterCopy)
	return nil
}

func (m *Mover) copyUnfinished(ctx context.Context) error {
	finished, err := m.finishedTables(ctx)
	if err != nil {
		return err
	}
	if len(finished) > 0 {
		m.run.Note("Tables and partitions that were copied already, and are kept: %d of %d", len(finished), len(m.tables))
	}
	if err := m.forgetPositions(ctx, finished...); err != nil {
		return err
	}
	m.mark(jobs.CellQueued)
	left := slices.DeleteFunc(slices.Clone(m.tables), func(t *Table) bool { return slices.Contains(finished, t) })
	if err := m.empty(ctx, left, func(topology.NodeID) bool { return true }); err != nil {
		return err
	}
	progress, err := m.newProgress(ctx, finished)
	if err != nil {
		return err
	}
	extra, release, err := m.extraLanes(ctx)
	if err != nil {
		return err
	}
	defer release()
	err = m.eachStream(ctx, func(ctx context.Context, s *stream) error {
		p := newPipe(s.targets, progress, len(m.streams))
		p.extraReaders = extra[s.node.ID]
		return s.copy(ctx, p, finished)
	})
	if err == nil {
		progress.finish()
	}
	return err
}

// copied reports whether every target knows where its stream begins.
func (m *Mover) copied(ctx context.Context) (bool, error) {
	for _, s := range m.streams {
		for _, id := range s.targets {
			position, err := cluster.Query(ctx, m.run.Cluster, m.run.Nodes.Get(id), func(q *queries.Queries) (int64, error) {
				return q.GetStream(ctx, s.name)
			})
			if err != nil || position == 0 {
				return false, err
			}
		}
	}
	return true, nil
}

// empty removes all rows from some tables' targets on some nodes.
func (m *Mover) empty(ctx context.Context, tables []*Table, on func(topology.NodeID) bool) error {
	var units []fanout.Unit
	for _, table := range tables {
		for _, target := range table.Targets {
			if on(target.Node) {
				units = append(units, fanout.UnitOn(target.Node, "SELECT shardhelm.empty("+target.Name.Regclass()+")"))
			}
		}
	}
	return fanout.Pieces{}.Run(ctx, m.run, units)
}

// copy reads the stream's sources, other than those of the finished tables, and writes on one connection per target node.
func (s *stream) copy(ctx context.Context, p *pipe, finished []*Table) error {
	from, start, err := s.beginCopy(ctx, len(finished) > 0)
	if err != nil {
		return err
	}
	defer from.Release(ctx)
	fault.At(ctx, fault.AfterSlotCreated)
	p.finished = func(ctx context.Context, target *cluster.Conn, t *Table) error {
		err := target.Q.RecordPosition(ctx, queries.RecordPositionParams{Name: s.recordOf(t), Applied: int64(from.position)})
		if err == nil {
			fault.At(ctx, fault.AfterTableCopied)
		}
		return err
	}
	sources := slices.DeleteFunc(slices.Clone(s.sources), func(src source) bool { return slices.Contains(finished, src.Table) })
	return s.transfer(ctx, from.Conn, sources, p, func(ctx context.Context, target *cluster.Conn) error {
		return target.Q.StartStream(ctx, queries.StartStreamParams{Name: s.name, Applied: int64(start)})
	})
}

// beginCopy returns the snapshot to copy under, and the position at which the stream begins. Unless it keeps the slot, it makes that anew.
func (s *stream) beginCopy(ctx context.Context, keepsSlot bool) (from snapshot, start pglogrepl.LSN, err error) {
	slot, next := s.name, func(conn *cluster.Conn) error { return s.leaveSpareSlot(ctx, conn) }
	if keepsSlot {
		slot, next = s.checkSlot(), func(conn *cluster.Conn) error {
			kept, err := conn.Q.GetSlot(ctx, s.name)
			if start = pglogrepl.LSN(kept.ConfirmedPosition); err != nil {
				return err
			}
			return conn.Q.RecordPosition(ctx, queries.RecordPositionParams{Name: s.snapshotRecord(), Applied: int64(from.position)})
		}
	} else if err := s.run.On(ctx, s.node, func(conn *cluster.Conn) error { return s.dropSlot(ctx, conn) }); err != nil {
		return from, 0, err
	}
	if from, err = s.takeSnapshot(ctx, slot, copying); err != nil {
		return from, 0, err
	}
	start = from.position
	if err := s.run.On(ctx, s.node, next); err != nil {
		from.Release(ctx)
		return from, 0, err
	}
	return from, start, nil
}

// copying is the session of a connection that reads a source for its copy.
var copying = cluster.Session{BulkRead: true}

// transfer sends some sources' rows down a pipe, and then runs last on each of the pipe's nodes, in a synchronous commit.
func (s *stream) transfer(ctx context.Context, from *cluster.Conn, sources []source, p *pipe, last func(context.Context, *cluster.Conn) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for id := range p.lanes {
		group.Go(func() error {
			return s.run.On(ctx, s.run.Nodes.Get(id), func(conn *cluster.Conn) error {
				if err := conn.Run(ctx, asynchronous, s.setSearchPath()); err != nil {
					return err
				}
				if err := p.deliver(ctx, conn, s.run.Nodes); err != nil {
					return err
				}
				return durably(ctx, conn, func() error { return last(ctx, conn) })
			})
		})
	}
	group.Go(func() error {
		err := p.readAll(ctx, readers{run: s.run, first: from, extra: p.extraReaders, session: copying}, sources)
		if err == nil {
			p.end()
		}
		return err
	})
	return group.Wait()
}

const asynchronous = "SET synchronous_commit = off"

// durably makes one commit synchronous, and so all before it durable. It comes on the same connection as those, so no crash can have
// lost any of them in between.
func durably(ctx context.Context, conn *cluster.Conn, commit func() error) error {
	if err := conn.Run(ctx, "SET synchronous_commit = on"); err != nil {
		return err
	}
	if err := commit(); err != nil {
		return err
	}
	return conn.Run(ctx, asynchronous)
}

// Refill fills the targets on some nodes once more, with no slot: it keeps the sources from being written meanwhile. Each of the nodes
// then has the pieces that it returns.
func (m *Mover) Refill(ctx context.Context, policy lockwait.Policy, nodes []topology.NodeID, name string) (pieces []string, err error) {
	for i, s := range m.streams {
		piece := fmt.Sprintf("%s from %d", name, s.node.ID)
		pieces = append(pieces, piece)
		err := lockwait.InTransaction(ctx, m.run, s.node, policy, func(ctx context.Context, from *cluster.Conn) error {
			statements := []string{beginReading[1]}
			for _, src := range s.sources {
				statements = append(statements, lockwait.Lock{Table: src.name().String(), Mode: lockwait.Share}.SQL())
			}
			if err := from.Run(ctx, statements...); err != nil {
				return err
			}
			if err := m.emptyOf(ctx, s, i == 0, nodes); err != nil {
				return err
			}
			progress, err := m.newProgress(ctx, nil)
			if err != nil {
				return err
			}
			return s.transfer(ctx, from, s.sources, newPipe(nodes, progress, 1), func(ctx context.Context, target *cluster.Conn) error {
				return target.Run(ctx, s.dropLookupIndexes(), fanout.RecordPiece(m.run, piece)+" ON CONFLICT DO NOTHING")
			})
		})
		if err != nil {
			return nil, err
		}
	}
	return pieces, nil
}

// emptyOf removes a stream's rows from the targets on some nodes, or all rows if it is the first to fill them.
func (m *Mover) emptyOf(ctx context.Context, s *stream, first bool, nodes []topology.NodeID) error {
	if first {
		return m.empty(ctx, m.tables, func(id topology.NodeID) bool { return slices.Contains(nodes, id) })
	}
	var units []fanout.Unit
	for _, src := range s.sources {
		for _, target := range src.Targets {
			if slices.Contains(nodes, target.Node) {
				units = append(units, fanout.UnitOn(target.Node, newStatements(src.Table, s.name).truncate(src.index).sql(target.Name)))
			}
		}
	}
	return fanout.Pieces{}.Run(ctx, m.run, units)
}

// setSearchPath returns the statement that lets the functions in a target's checks, indexes and generated columns find their names.
func (s *stream) setSearchPath() string {
	var schemas []string
	for _, src := range s.sources {
		for _, schema := range src.Def.SearchPath {
			if !slices.Contains(schemas, schema) {
				schemas = append(schemas, schema)
			}
		}
	}
	return "SET search_path = " + sqltext.SearchPath(schemas)
}
