//go:build full

package e2e

import (
	"fmt"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/localpg"
)

const memoryLimit = 256 << 20

func TestHugeTransactionUnderHostileTimeouts(t *testing.T) {
	const rows = 1_000_000
	c := rig.New(t, rig.Options{Program: rig.Build(t), CoordinatorSettings: localpg.Settings{"wal_sender_timeout": "2s"}})
	owner := c.Owner.Session()
	owner.Exec(fmt.Sprintf("CREATE TABLE t (k bigint, id bigint, v text, n int, PRIMARY KEY (k, id)); "+
		"INSERT INTO t SELECT i, i, repeat(md5(i::text), 6), 0 FROM generate_series(1, %d) i", rows))
	for _, node := range c.Nodes() {
		node.Exec("ALTER ROLE console SET statement_timeout = '1s'; ALTER ROLE console SET idle_in_transaction_session_timeout = '1s'")
	}
	id := streamingJob(c, "table", "t", "key", "k")
	owner.Exec("UPDATE t SET n = 1")
	cutOver(c, id)
	owner.Want(fmt.Sprint(rows), "SELECT sum(n) FROM t")
	if peak := c.Command.PeakMemory(); peak > memoryLimit {
		t.Errorf("the console took %d MB", peak>>20)
	}
}
