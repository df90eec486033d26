package change

import (
	"context"
	"maps"
	"slices"

	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// cursors holds, by the name of each open cursor, the relations of which it may yet begin to read a shard.
type cursors map[string][]sqltext.Name

// track notes a statement that closes cursors.
func (open cursors) track(st script.Statement) {
	switch cmd := st.Command.(type) {
	case script.Commit:
		clear(open)
	case script.CloseCursor:
		if delete(open, cmd.Name); cmd.Name == "" {
			clear(open)
		}
	}
}

// checkCursors refuses inserts into a table that a cursor is reading. A link begins to read
// a shard only when the cursor gets there, and then sees what has been inserted since.
func (s *session) checkCursors(ctx context.Context, open cursors, filled []sqltext.Name) error {
	if len(open) == 0 {
		return nil
	}
	written, err := s.distributedTablesOf(ctx, filled...)
	if err != nil || len(written) == 0 {
		return err
	}
	read, err := s.sharingRows(ctx, slices.Concat(slices.Collect(maps.Values(open))...), written)
	if err != nil || len(read) == 0 {
		return err
	}
	return refusef("open_cursor", "rows are inserted while a cursor, a FOR loop or the calling query reads %s. Through a router that would "+
		"also read the new rows. Copy the rows to a table first, and read that.", read[0])
}

// trackCursors checks the inserts of a query and of the functions that it calls, and notes a cursor that it declares.
func (op *operation) trackCursors(ctx context.Context, open cursors, cmd script.Query, called bodyAccess) error {
	if err := op.checkCursors(ctx, open, slices.Concat(cmd.Filled, called.filled)); err != nil || cmd.Cursor == "" && len(called.filled) == 0 {
		return err
	}
	streamed, err := op.streamed(ctx)
	if err != nil {
		return err
	}
	if cmd.Cursor != "" {
		open[cmd.Cursor] = streamed
	}
	return op.checkCursors(ctx, cursors{"": streamed}, called.filled)
}

// streamed returns the relations of which a query may begin to read a shard after it has given a row.
func (op *operation) streamed(ctx context.Context) ([]sqltext.Name, error) {
	sources := op.Sources()
	if op.SelectsOneRow() {
		return nil, nil
	}
	if len(sources) != 1 {
		return sources, nil
	}
	// Range partitions are read one after the other, also by a query that sorts.
	r := op.names[sources[0]]
	if !r.sharded() || r.table.Partitioned {
		return sources, nil
	}
	calls, err := op.calls(ctx, op.Fragment)
	if err != nil {
		return nil, err
	}
	columns, err := op.columnsOf(ctx, r.table)
	if err != nil || op.ReadsAtOnce(r.table.Key, classifier(columns), calls.aggregates) {
		return nil, err
	}
	return sources, nil
}
