package transfer

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/transfer/mover"
)

// A job's phase is stored by its name, and its options by these keys.
func TestStoredNamesStay(t *testing.T) {
	var names []string
	for _, phase := range JobPhases(nil, nil, nil) {
		names = append(names, phase.Name)
	}
	if got, want := strings.Join(names, ", "), "check, prepare, copy, index, catch up, verify, cut over, finish"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var stored struct {
		Options
		State
	}
	const spec = `{"limits": {"rows_per_second": 5, "wal_bytes": 6}, "verify": true, "manual": true, "publication": "p", "empty": true, "late": true}`
	err := json.Unmarshal([]byte(spec), &stored)
	want := Options{Limits: mover.Limits{RowsPerSecond: 5, WALBytes: 6}, Verify: true, Manual: true}
	if err != nil || stored.Options != want || stored.State != (State{Publication: "p", Empty: true, Late: true}) {
		t.Errorf("got %+v, %v", stored, err)
	}
}
