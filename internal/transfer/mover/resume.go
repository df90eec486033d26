package mover

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/queries"
)

// A copy that is interrupted goes on with the tables that it had not finished:
//
//  1. Each target records, for each stream and table, the position of the snapshot under which it has got that table.
//  2. The slots are kept. A table that lacks any of its records is emptied, and copied under a new snapshot.
//  3. The stream passes over a table's changes from before that table's snapshot.
//  4. The source records the position of its newest snapshot. If it lacks that, it has lost commits that a copy holds.

func (s *stream) recordPrefix() string { return s.name + " table " }

func (s *stream) recordOf(t *Table) string { return s.recordPrefix() + t.Name }

func (s *stream) snapshotRecord() string { return s.name + " snapshot" }

func (s *stream) reads(t *Table) bool {
	return slices.ContainsFunc(s.sources, func(src source) bool { return src.Table == t })
}

// readPositions returns a target's position in the stream, and its records, by their names.
func (s *stream) readPositions(ctx context.Context, q *queries.Queries) (map[string]pglogrepl.LSN, error) {
	rows, err := q.ListPositions(ctx, s.name)
	positions := map[string]pglogrepl.LSN{}
	for _, row := range rows {
		positions[row.Name] = pglogrepl.LSN(row.Applied)
	}
	return positions, err
}

// finishedTables returns the tables that an earlier copy has finished, and that the slots can still bring up to date.
func (m *Mover) finishedTables(ctx context.Context) ([]*Table, error) {
	finished := slices.Clone(m.tables)
	for _, s := range m.streams {
		slot, err := s.readSlot(ctx)
		if pgerr.IsNoRows(err) || err == nil && slot.Lost {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		start := pglogrepl.LSN(slot.ConfirmedPosition)
		for _, id := range s.targets {
			positions, err := cluster.Query(ctx, m.run.Cluster, m.run.Nodes.Get(id), func(q *queries.Queries) (map[string]pglogrepl.LSN, error) {
				return s.readPositions(ctx, q)
			})
			// A target that has applied changes would get them again.
			if err != nil || positions[s.name] > start {
				return nil, err
			}
			// A newer snapshot would hide that the source has lost an earlier one.
			for _, src := range s.sources {
				if at := positions[s.recordOf(src.Table)]; at > start {
					if err := s.checkSnapshot(ctx, at); err != nil {
						return nil, err
					}
				}
			}
			finished = slices.DeleteFunc(finished, func(t *Table) bool { return s.reads(t) && positions[s.recordOf(t)] < start })
		}
	}
	return finished, nil
}

// forgetPositions deletes the targets' positions, and their records of all but some tables.
func (m *Mover) forgetPositions(ctx context.Context, kept ...*Table) error {
	return m.eachStream(ctx, func(ctx context.Context, s *stream) error {
		records := queries.DeletePositionsParams{Prefix: s.recordPrefix()}
		for _, t := range kept {
			records.Kept = append(records.Kept, s.recordOf(t))
		}
		return m.run.OnEach(ctx, s.targets, func(conn *cluster.Conn) error {
			return cmp.Or(conn.Q.DeleteStream(ctx, s.name), conn.Q.DeletePositions(ctx, records))
		})
	})
}

// laterCopies returns the tables whose snapshots are ahead of the slot, which is at start.
func (s *stream) laterCopies(ctx context.Context, targets []*cluster.Conn, start pglogrepl.LSN) (map[*Table]pglogrepl.LSN, error) {
	later := map[*Table]pglogrepl.LSN{}
	for _, conn := range targets {
		positions, err := s.readPositions(ctx, conn.Q)
		if err != nil {
			return nil, conn.Node.Wrap(err)
		}
		for _, src := range s.sources {
			if at := positions[s.recordOf(src.Table)]; at > start {
				later[src.Table] = at
			}
		}
	}
	if len(later) == 0 {
		return later, nil
	}
	return later, s.checkSnapshot(ctx, slices.Max(slices.Collect(maps.Values(later))))
}

// checkSnapshot returns an error unless the source still has all that a snapshot at some position has seen.
func (s *stream) checkSnapshot(ctx context.Context, position pglogrepl.LSN) error {
	newest, err := cluster.Query(ctx, s.run.Cluster, s.node, func(q *queries.Queries) (int64, error) { return q.GetStream(ctx, s.snapshotRecord()) })
	if err == nil && pglogrepl.LSN(newest) < position {
		return s.node.Wrap(errSourceWentBack)
	}
	return err
}
