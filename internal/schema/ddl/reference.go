package ddl

import (
	"fmt"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Triggers fire in the order of their names. Ours must go before an
// application's, which may change the same row again.
const (
	rowFeed      = `"0_shardhelm_copies"`
	truncateFeed = `"0_shardhelm_copies_truncate"`
)

// CreateCopyTriggers makes a reference table repeat each write on the given workers' copies, and on no others.
func CreateCopyTriggers(table sqltext.Name, workers []topology.NodeID) []string {
	call := "EXECUTE FUNCTION shardhelm.repeat_on_copies(" + WorkerArguments(workers) + ")"
	return []string{
		"CREATE OR REPLACE TRIGGER " + rowFeed + " AFTER INSERT OR UPDATE OR DELETE ON " + table.String() + " FOR EACH ROW " + call,
		"CREATE OR REPLACE TRIGGER " + truncateFeed + " AFTER TRUNCATE ON " + table.String() + " " + call,
		"ALTER TABLE " + table.String() + " ENABLE ALWAYS TRIGGER " + rowFeed + ", ENABLE ALWAYS TRIGGER " + truncateFeed,
	}
}

// DropCopyTriggers undoes FeedCopies.
func DropCopyTriggers(table sqltext.Name) []string {
	return []string{"DROP TRIGGER IF EXISTS " + rowFeed + " ON " + table.String(), "DROP TRIGGER IF EXISTS " + truncateFeed + " ON " + table.String()}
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
		"ALTER TABLE " + table.String() + " ENABLE ALWAYS TRIGGER shardhelm_read_only",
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
