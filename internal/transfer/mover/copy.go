package mover

import (
	"context"
	"fmt"
	"slices"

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

// Copy fills the targets as of the moment at which each stream begins. A copy
// that had finished is not repeated; one that had not starts again.
func (m *Mover) Copy(ctx context.Context) error {
	if copied, err := m.copied(ctx); err != nil || copied {
		return err
	}
	err := retrySnapshot(ctx, m.run, func() error {
		if err := m.reset(ctx); err != nil {
			return err
		}
		progress, err := m.newProgress(ctx)
		if err != nil {
			return err
		}
		if err := m.eachStream(ctx, func(ctx context.Context, s *stream) error { return s.copy(ctx, progress, len(m.streams)) }); err != nil {
			return err
		}
		progress.finish()
		return nil
	})
	if err != nil {
		return fmt.Errorf("copy the rows: %w", err)
	}
	fault.At(ctx, fault.AfterCopy)
	return nil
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

// reset removes what an earlier copy has left.
func (m *Mover) reset(ctx context.Context) error {
	if err := m.forgetPositions(ctx); err != nil {
		return err
	}
	m.mark(jobs.CellQueued)
	return m.empty(ctx, func(topology.NodeID) bool { return true })
}

// empty removes all rows from the targets on some nodes.
func (m *Mover) empty(ctx context.Context, on func(topology.NodeID) bool) error {
	var units []fanout.Unit
	for _, table := range m.tables {
		for _, target := range table.Targets {
			if on(target.Node) {
				units = append(units, fanout.UnitOn(target.Node, "SELECT shardhelm.empty("+target.Name.Regclass()+")"))
			}
		}
	}
	return fanout.Pieces{}.Run(ctx, m.run, units)
}

// copy reads the stream's sources in one pass, and writes on one connection per target node.
func (s *stream) copy(ctx context.Context, progress *progress, pipes int) error {
	if err := s.run.On(ctx, s.node, func(conn *cluster.Conn) error { return s.dropSlot(ctx, conn) }); err != nil {
		return err
	}
	from, err := s.takeSnapshot(ctx, s.name)
	if err != nil {
		return err
	}
	defer from.Release(ctx)
	if err := s.run.On(ctx, s.node, func(conn *cluster.Conn) error { return s.leaveSpareSlot(ctx, conn) }); err != nil {
		return err
	}
	fault.At(ctx, fault.AfterSlotCreated)

	return s.transfer(ctx, from.Conn, newPipe(s.targets, progress, pipes), func(ctx context.Context, target *cluster.Conn) error {
		return target.Q.StartStream(ctx, queries.StartStreamParams{Name: s.name, Applied: int64(from.position)})
	})
}

// transfer sends the sources' rows down a pipe, and then runs last on each of the pipe's nodes, in a synchronous commit.
func (s *stream) transfer(ctx context.Context, from *cluster.Conn, p *pipe, last func(context.Context, *cluster.Conn) error) error {
	group, copying := errgroup.WithContext(ctx)
	for id := range p.lanes {
		group.Go(func() error {
			return s.run.On(copying, s.run.Nodes.Get(id), func(conn *cluster.Conn) error {
				// The last commit is synchronous, which makes all before it durable. It comes on
				// the same connection, so no crash can have lost any of them in between.
				if err := conn.Run(copying, "SET synchronous_commit = off", s.setSearchPath()); err != nil {
					return err
				}
				if err := p.deliver(copying, conn, s.run.Nodes); err != nil {
					return err
				}
				if err := conn.Run(copying, "SET synchronous_commit = on"); err != nil {
					return err
				}
				return last(copying, conn)
			})
		})
	}
	group.Go(func() error {
		for _, src := range s.sources {
			s.run.SetActivity("Copying %s.", src.Name)
			if err := p.read(copying, from, src); err != nil {
				return s.node.Wrap(err)
			}
		}
		p.end()
		return nil
	})
	return group.Wait()
}

// Refill fills the targets on some nodes once more, with no slot: it keeps
// the sources from being written meanwhile. Each of the nodes then records a piece.
func (m *Mover) Refill(ctx context.Context, policy lockwait.Policy, nodes []topology.NodeID, piece string) error {
	return m.eachStream(ctx, func(ctx context.Context, s *stream) error {
		return lockwait.InTransaction(ctx, m.run, s.node, policy, func(ctx context.Context, from *cluster.Conn) error {
			statements := []string{beginReading[1]}
			for _, src := range s.sources {
				statements = append(statements, lockwait.Lock{Table: src.name().String(), Mode: lockwait.Share}.SQL())
			}
			if err := from.Run(ctx, statements...); err != nil {
				return err
			}
			if err := m.empty(ctx, func(id topology.NodeID) bool { return slices.Contains(nodes, id) }); err != nil {
				return err
			}
			progress, err := m.newProgress(ctx)
			if err != nil {
				return err
			}
			return s.transfer(ctx, from, newPipe(nodes, progress, len(m.streams)), func(ctx context.Context, target *cluster.Conn) error {
				return target.Run(ctx, s.dropLookupIndexes(), fanout.RecordPiece(m.run, piece)+" ON CONFLICT DO NOTHING")
			})
		})
	})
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
