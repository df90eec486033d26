//go:build versions

package versions

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// on returns the options for a coordinator and workers of the given major versions.
func on(t *testing.T, coordinator, workers int) rig.Options {
	t.Helper()
	bin := func(major int) string {
		dir := os.Getenv(fmt.Sprint("PG_BIN_", major))
		if dir == "" {
			t.Fatalf(`PG_BIN_%d is not set; run "make test-versions"`, major)
		}
		return dir
	}
	return rig.Options{CoordinatorBin: bin(coordinator), WorkerBin: bin(workers)}
}

func newCluster(t *testing.T, coordinator, workers int) *rig.Cluster {
	t.Helper()
	t.Parallel()
	return rig.New(t, on(t, coordinator, workers))
}

func wantNoDrift(c *rig.Cluster) {
	c.Get("/drift").Want(http.StatusOK, `"findings":[]`, `"unexamined":[]`)
}

// manual returns the statements of the first SQL block under a heading of the manual, with the rig's names.
func manual(t *testing.T, heading string) []string {
	t.Helper()
	page, err := os.ReadFile("../../../docs/getting-started.md")
	_, section, _ := strings.Cut(string(page), "## "+heading)
	_, block, _ := strings.Cut(section, "```sql\n")
	block, _, found := strings.Cut(block, "\n```")
	if err != nil || !found {
		t.Fatalf("the manual has no SQL under %q: %v", heading, err)
	}
	names := strings.NewReplacer("shardhelm", rig.ConsoleRole, "app_owner", rig.OwnerRole, "admin", localpg.Superuser, "'...'", "'"+rig.Password+"'")
	return strings.Split(names.Replace(block+"\nALTER ROLE shardhelm REPLICATION"), "\n")
}

func TestTheMainFlow(t *testing.T) {
	t.Parallel()
	for _, majors := range [][2]int{{15, 15}, {16, 16}, {17, 17}, {18, 18}, {15, 18}} {
		t.Run(fmt.Sprintf("%d over %d", majors[0], majors[1]), func(t *testing.T) {
			t.Parallel()
			options := on(t, majors[0], majors[1])
			options.CoordinatorSetup, options.WorkerSetup = manual(t, "Prepare the coordinator"), manual(t, "Prepare each worker")
			options.CoordinatorSettings = localpg.Settings{"max_prepared_transactions": "16"}
			options.WorkerSettings = options.CoordinatorSettings
			c := rig.New(t, options)
			for i, node := range c.Nodes() {
				node.Want(fmt.Sprint(majors[min(i, 1)]), "SELECT current_setting('server_version_num')::int / 10000")
			}
			c.CreateTwinned(2000, "t")
			load := rig.StartLoad(c.App, rig.LoadOptions{Tables: []string{"t"}, Rows: 2000, Seed: 1, Gentle: true})
			settled := func() {
				load.Await(20)
				load.Still(func() { c.EqualTwins("t") })
				wantNoDrift(c)
				c.Tidy()
			}

			c.Distribute("t", "k", 4)
			settled()
			c.OnRightShards("t", "k")
			c.Change("ALTER TABLE t ADD c int NOT NULL DEFAULT 7, ALTER n TYPE bigint, ADD CHECK (n >= 0); CREATE UNIQUE INDEX CONCURRENTLY ON t (id, k)")
			settled()
			_, gateway := c.UseGateways(rig.GatewayOptions{})
			// The rows stay equal to the twin's, and the commit spans both workers and the coordinator.
			gateway.As(rig.AppRole).Exec(`BEGIN; INSERT INTO t (k, id, n) SELECT i, -i, 1 FROM generate_series(1, 20) i ON CONFLICT (k, id) DO NOTHING;
				INSERT INTO t (k, id, n) SELECT k, id, 1 FROM t WHERE id < 0 ON CONFLICT (k, id) DO UPDATE SET n = t.n + excluded.n;
				INSERT INTO twin.t (k, id, n) SELECT k, id, 2 FROM t WHERE id < 0; COMMIT`)
			c.Succeed("/moves", rig.Form("table", "t", "shard", "0", "node", "worker-2"))
			settled()
			c.Succeed("/undistributions", rig.Form("table", "t", "accept", "all"))
			settled()
			c.App.Want("r|t", "SELECT relkind, (SELECT bool_and(c = 7) FROM t) FROM pg_class WHERE oid = 't'::regclass")
		})
	}
}
