package views

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/change"
)

var (
	sqlField         = Field{Name: "sql", Label: "SQL", Placeholder: "ALTER TABLE orders ADD COLUMN note text;"}
	fileField        = Field{Name: "file", Label: "Or migration files", Help: "Up to 10 MB together. They run in the order of their names. Of a goose or dbmate file, only the up section runs."}
	recordField      = Field{Name: "record", Label: "Record files as applied", Help: "A recorded file does not run twice, here or through shardhelm apply."}
	nameField        = Field{Name: "name", Label: "Record one file under another name", Placeholder: "20260101_init/migration.sql"}
	lockTimeoutField = Field{Name: "lock_timeout", Label: "Lock timeout", Placeholder: lockwait.Default.Timeout.String(),
		Help: "The longest that the application may queue behind one attempt."}
	retryForField = Field{Name: "retry_for", Label: "Retry for", Placeholder: "5m", Help: "How long to keep trying for the locks."}
	lanesField    = Field{Name: "lanes", Label: "Lanes", Placeholder: strconv.Itoa(change.DefaultLanes), Help: "The most connections per worker."}
)

var stepKinds = map[change.StepKind]string{
	change.Atomic:     "Commits on every node or on none.",
	change.Routed:     "One transaction on the coordinator, as an application's would be.",
	change.Concurrent: "Runs by itself, outside a transaction.",
}

func stepTitle(index, steps int, file string) string {
	switch {
	case steps == 1:
		return "One step"
	case file != "":
		return fmt.Sprintf("Step %d of %d, in %s", index+1, steps, file)
	}
	return fmt.Sprintf("Step %d of %d", index+1, steps)
}

func shortChecksum(checksum string) string { return checksum[:min(12, len(checksum))] }

// WhereItRuns says on which nodes a statement runs.
func WhereItRuns(st change.Statement) string {
	switch st.Place {
	case change.OnShards:
		if st.Placements == 0 {
			return "On " + firstNames(st.Tables)
		}
		return "On " + Plural(st.Placements, "placement") + " of " + firstNames(st.Tables)
	case change.OnWorkers:
		return "On the coordinator, then on every worker"
	case change.ThroughRouters:
		return "On the coordinator, through routers"
	case change.OnCoordinator:
		return "On the coordinator only"
	default:
		return "Not sent to any node"
	}
}

func firstNames(tables []string) string {
	const most = 3
	if len(tables) > most {
		return strings.Join(tables[:most], ", ") + " and " + Count(len(tables)-most) + " more"
	}
	return strings.Join(tables, ", ")
}

// Cost says what a statement locks, reads and writes on the shards, or "".
func Cost(st change.Statement) string {
	var sentences []string
	if st.Lock != "" {
		sentences = append(sentences, "Holds "+st.Lock+", which blocks "+st.Blocks+".")
	}
	switch {
	case st.Rewrites:
		sentences = append(sentences, "Rewrites "+Bytes(st.Bytes)+".")
	case st.Scans:
		sentences = append(sentences, "Scans "+Bytes(st.Bytes)+".")
	case st.Lock != "":
		sentences = append(sentences, "Reads no rows.")
	}
	return strings.Join(sentences, " ")
}

func hasOptions(form Form) bool {
	return form.Value(lockTimeoutField)+form.Value(retryForField)+form.Value(lanesField)+form.Value(nameField) != "" ||
		form.Value(recordField) == "off" || len(form.At(nameField.Name)) > 0
}
