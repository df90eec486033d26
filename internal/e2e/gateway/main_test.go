package gateway

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// setup is a cluster with two gateways, and a table t (k, id, n) of four shards.
type setup struct {
	*rig.Cluster
	first, second *rig.Gateway
	// here and there are keys on the first and on the second worker. Each has the row with id 1 and n 0.
	here, there string
}

func setUp(t *testing.T, options rig.GatewayOptions) setup {
	t.Helper()
	s := setup{Cluster: rig.New(t, rig.Options{})}
	s.Owner.Exec("CREATE TABLE t (k int, id int, n bigint NOT NULL DEFAULT 0, PRIMARY KEY (k, id))")
	s.Distribute("t", "k", 4)
	s.first, s.second = s.UseGateways(options)
	keys := s.KeysByWorker("t")
	s.here, s.there = keys[0][0], keys[1][0]
	s.Owner.Exec("INSERT INTO t VALUES ($1, 1), ($2, 1)", s.here, s.there)
	return s
}

// client returns a new session, through the gateways in turn.
func (s setup) client(number int) *rig.DB {
	return []*rig.Gateway{s.first, s.second}[number%2].As(rig.AppRole).Session()
}

func connect(t *testing.T, url string) *pgconn.PgConn {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// awaitWaits returns once so many sessions wait for a lock on the nodes.
func awaitWaits(t *testing.T, c *rig.Cluster, want int) {
	t.Helper()
	rig.Eventually(t, "sessions wait for a lock", func() bool {
		waits := 0
		for _, node := range c.Nodes() {
			waits += node.Int("SELECT count(*) FROM pg_locks WHERE NOT granted")
		}
		return waits >= want
	})
}
