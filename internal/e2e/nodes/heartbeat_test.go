package nodes

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// A large step waits in this way on the coordinator, while its workers run batch after batch.
func TestManyShortWaitsKeepATransactionAlive(t *testing.T) {
	c := rig.New(t, rig.Options{Workers: 1})
	node, err := cluster.Node{Name: "coordinator"}.At(c.Owner.URL, "")
	if err != nil {
		t.Fatal(err)
	}
	conn, err := node.Connect(t.Context(), cluster.Session{Name: "waiting"})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Release(t.Context())
	if err := conn.Run(t.Context(), "BEGIN"); err != nil {
		t.Fatal(err)
	}
	const session = "FROM pg_stat_activity WHERE application_name = 'waiting' AND state = 'idle in transaction'"
	began := c.Coordinator.Text("SELECT state_change::text " + session)
	rig.Eventually(t, "a heartbeat", func() bool {
		defer conn.KeepAlive(t.Context())()
		return c.Coordinator.Int("SELECT count(*) "+session+" AND state_change > $1::text::timestamptz", began) == 1
	})
}
