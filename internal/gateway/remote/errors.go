package remote

import (
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
)

func (t *Transaction) noteFailure(worker topology.NodeID, failure *wire.Error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures[worker] = failure
}

// takeFailure returns the worker's error that the coordinator has repeated as the given one, or nil.
func (t *Transaction) takeFailure(repeated *wire.Error) (original *wire.Error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, failure := range t.failures {
		if failure.Code == repeated.Code && failure.Message == repeated.Message {
			original = failure
		}
	}
	clear(t.failures)
	return original
}

// Restore gives an error from the coordinator the fields that postgres_fdw has dropped from a worker's, under the application's names.
func (t *Transaction) Restore(e *wire.Error) {
	original := t.takeFailure(e)
	if original == nil {
		return
	}
	e.SchemaName, e.TableName, e.ColumnName = original.SchemaName, original.TableName, original.ColumnName
	e.DataTypeName, e.ConstraintName = original.DataTypeName, original.ConstraintName
	t.restoreSchema(e)
	// Drivers tell some errors apart by their routine.
	e.File, e.Line, e.Routine = original.File, original.Line, original.Routine
	// After the worker's own context comes a line with the SQL that the link has sent, and then the coordinator's context.
	if before, after, found := strings.Cut(e.Where, "remote SQL command: "); found {
		_, callers, _ := strings.Cut(after, "\n")
		e.Where = strings.TrimSuffix(before+callers, "\n")
	}
}

func (t *Transaction) restoreSchema(e *wire.Error) {
	if _, _, schema, isShard := ddl.ParseShardSchema(e.SchemaName); isShard {
		e.SchemaName = t.Maps.SchemaName(t.ctx, schema)
	}
}

// underApplicationNames returns an error that comes straight from a worker, with the table's schema in the place of its shard's.
func (t *Transaction) underApplicationNames(err error) error {
	if failure := wire.StatementError(err); failure != nil {
		t.restoreSchema(failure)
	}
	return err
}
