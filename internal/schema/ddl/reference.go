package ddl

import (
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Triggers fire in the order of their names. These must fire before an application's triggers, which may change the same row again.
const (
	rowCopyTrigger      = "0_shardhelm_copies"
	truncateCopyTrigger = "0_shardhelm_copies_truncate"
)

// CreateCopyTriggers makes a reference table repeat each write on the given workers' copies, and on no others.
func CreateCopyTriggers(table sqltext.Name, workers []topology.NodeID) []string {
	call := "EXECUTE FUNCTION shardhelm.repeat_on_copies(" + WorkerArguments(workers) + ")"
	row, truncate := sqltext.Ident(rowCopyTrigger), sqltext.Ident(truncateCopyTrigger)
	return []string{
		"CREATE OR REPLACE TRIGGER " + row + " AFTER INSERT OR UPDATE OR DELETE ON " + table.String() + " FOR EACH ROW " + call,
		"CREATE OR REPLACE TRIGGER " + truncate + " AFTER TRUNCATE ON " + table.String() + " " + call,
		Table.Alter(table, "ENABLE ALWAYS TRIGGER "+row+", ENABLE ALWAYS TRIGGER "+truncate),
	}
}

// DropCopyTriggers undoes CreateCopyTriggers.
func DropCopyTriggers(table sqltext.Name) []string {
	return []string{DropTableTriggerIfExists(table, rowCopyTrigger), DropTableTriggerIfExists(table, truncateCopyTrigger)}
}

// ProtectCopy makes a reference table's copy refuse writes other than the coordinator's.
func ProtectCopy(table sqltext.Name) string {
	return "CREATE TRIGGER shardhelm_copy BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON " + table.String() + " EXECUTE FUNCTION shardhelm.protect_copy()"
}

// ReadOnly makes a table that has been replaced refuse every write, for the given reason.
func ReadOnly(table sqltext.Name, reason string) []string {
	return []string{
		"CREATE TRIGGER shardhelm_read_only BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON " + table.String() +
			" EXECUTE FUNCTION shardhelm.refuse_write(" + sqltext.Literal(reason) + ")",
		Table.Alter(table, "ENABLE ALWAYS TRIGGER shardhelm_read_only"),
	}
}

// WorkerArguments lists workers as a trigger's arguments.
func WorkerArguments(workers []topology.NodeID) string {
	arguments := make([]string, len(workers))
	for i, id := range workers {
		arguments[i] = fmt.Sprint(id)
	}
	return strings.Join(arguments, ", ")
}
