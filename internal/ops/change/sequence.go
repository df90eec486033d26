package change

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// fill numbers the existing rows for a new serial or identity column. Each worker
// draws from a sequence of its own, which interleaves with the other workers'.
type fill struct {
	column string
	// scratch is that sequence, and sequence the router's, which must then go on beyond them all.
	scratch  sqltext.Name
	sequence uint32
}

// numberRows returns the expression that numbers a shard's rows.
func (a *alteration) numberRows(column catalog.Column, s catalog.Sequence) string {
	scratch := sqltext.Name{Schema: "shardhelm", Name: fmt.Sprintf("fill_%d_%d", a.table.ID, column.Number)}
	a.onEachWorker(func(index int) []string {
		return []string{ddl.CreateInterleavedSequence(scratch, s, index, len(a.workers))}
	})
	a.out.fills = append(a.out.fills, fill{column: column.Name, scratch: scratch})
	return "pg_catalog.nextval(" + scratch.Regclass() + ")"
}

// adoptSequences finds the sequences that the router got for new columns. A
// template's serial column draws from its router's sequence, not from one of its own.
func (a *alteration) adoptSequences(ctx context.Context) error {
	if len(a.out.fills) == 0 {
		return nil
	}
	if a.rehearsal {
		a.skipped = skippedAnything
		return nil
	}
	router, err := catalog.WithStandardSettings(ctx, a.q, func() (catalog.Table, error) { return catalog.Read(ctx, a.q, a.table.Router) })
	if err != nil {
		return fmt.Errorf("read the router of %s: %w", a.table.Name, err)
	}
	for i, f := range a.out.fills {
		sequence, _ := ddl.Member{Def: router}.SequenceOf(f.column)
		if a.out.fills[i].sequence = sequence.OID; sequence.IsIdentity {
			continue
		}
		column, _ := router.Column(f.column)
		spare, _ := a.after[0].SequenceOf(f.column)
		if err := a.exec(ctx, ddl.Table.Alter(ddl.Template(a.table), ddl.RestoreDefault(column)), ddl.Sequence.Drop(spare.Qualified())); err != nil {
			return err
		}
	}
	return nil
}

// advanceSequence moves the router's sequence beyond the numbers that the workers gave out.
func (f fill) advanceSequence(ctx context.Context, txn *fanout.Txn, workers []topology.NodeID) error {
	for _, worker := range workers {
		var used []int64
		err := txn.OnFirstLane(ctx, worker, func(conn *cluster.Conn) (err error) {
			if used, err = conn.Q.LastSequenceValue(ctx, f.scratch.String()); err != nil {
				return err
			}
			return conn.Run(ctx, ddl.Sequence.Drop(f.scratch))
		})
		if err == nil && len(used) > 0 {
			err = txn.Coordinator.Q.SkipSequenceValues(ctx, queries.SkipSequenceValuesParams{OID: f.sequence, Used: used[0]})
		}
		if err != nil {
			return fmt.Errorf("advance the sequence of column %s: %w", sqltext.Ident(f.column), err)
		}
	}
	return nil
}
