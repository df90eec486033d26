package nodes

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// ownServer keeps a server that a test has reconfigured from being used again.
var ownServer = localpg.Settings{"wal_keep_size": "1GB"}

func TestTheOverviewIsGreenOnlyIfTheApplicationWorks(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, WorkerSettings: ownServer})
	worker := c.Workers[0]
	c.Owner.Exec(rig.SmallTable)
	c.Distribute("t", "k", 1)
	link := worker.Text("SELECT rolname FROM pg_roles WHERE rolname LIKE 'shardhelm_link%'")
	worker.Exec("REVOKE UPDATE ON shardhelm_shard_1_0_1.t FROM " + link)
	c.AwaitProblems("link_broken on worker-1")
	worker.Exec("GRANT UPDATE ON shardhelm_shard_1_0_1.t TO " + link)

	admin := rig.Open(t, worker.Server.AdminURL("postgres"))
	admin.Exec("ALTER SYSTEM SET default_transaction_read_only = on")
	admin.Exec("SELECT pg_reload_conf()")
	c.AwaitProblems("read_only on worker-1")
	admin.Exec("ALTER SYSTEM RESET default_transaction_read_only")
	admin.Exec("SELECT pg_reload_conf()")
	c.AwaitProblems()

	rules := filepath.Join(worker.Server.DataDir(), "pg_hba.conf")
	if err := os.WriteFile(rules, []byte("host all postgres,console all scram-sha-256\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	worker.Exec("SELECT pg_reload_conf()")
	c.AwaitProblems("link_broken on worker-1")
	c.Pages().Get("/nodes/worker-1").Want(http.StatusOK, "link broken", "no pg_hba.conf entry")
	c.Get("/metrics").Want(http.StatusOK, `shardhelm_link_up{node="worker-1",router="coordinator"} 0`, "shardhelm_problems 1")
	c.Post("/nodes/worker-1/rotate", nil).Refused("link")

	admin.Exec("DROP DATABASE app (FORCE)")
	admin.Exec("CREATE DATABASE app OWNER console")
	rig.Eventually(t, "the empty database", func() bool { return strings.Contains(c.Get("/").Body, `"code":"other_database"`) })
	c.Post("/tables/t/drop-old", nil).Refused("worker_down")

	c.Coordinator.Server.Stop()
	c.Get("/").Want(http.StatusOK, `"code":"coordinator_down"`)
	c.Get("/metrics").Want(http.StatusOK, `shardhelm_node_up{node="coordinator"} 0`, `shardhelm_node_up{node="worker-1"} 1`)
	c.Pages().Get("/tables").Want(http.StatusServiceUnavailable, "The coordinator does not answer")
}

func TestDriftOfLinksSharedObjectsAndStorageOptions(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	c.Owner.Exec(`CREATE TYPE mood AS ENUM ('fine'); CREATE FUNCTION ok(int) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT $1 > 0';
		CREATE TABLE t (k int CHECK (ok(k)), m mood, v text) WITH (fillfactor = 70, toast.autovacuum_enabled = false)`)
	c.Distribute("t", "k", 1)
	rig.WantDrift(t, c)
	worker := c.Workers[0]
	worker.Exec("CREATE OR REPLACE FUNCTION ok(int) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT true'; " +
		"ALTER TABLE " + c.Placements("t")[0].Table + " SET (fillfactor = 100, autovacuum_enabled = false), RESET (toast.autovacuum_enabled)")
	c.Coordinator.Exec("ALTER SERVER shardhelm_worker_1 OPTIONS (SET sslmode 'allow', SET fetch_size '7')")
	const link = " link: The link to worker-1 has other options than its URL gives."
	rig.WantDrift(t, c, "t worker: The copy of function public.ok(integer) differs.", "t shard: The storage options differ.", link)
	c.AwaitProblems("drift on coordinator", "drift on worker-1")
	c.Get("/metrics").Want(http.StatusOK, `shardhelm_drift_findings{node="worker-1"} 2`)
	c.Succeed("/drift/repairs", rig.Form("table", "t"))
	c.AwaitProblems("drift on coordinator")
	c.Post("/nodes/worker-1", nil).Want(http.StatusOK)
	rig.WantDrift(t, c)
	c.Coordinator.Want("t", "SELECT 'fetch_size=7' = ANY (srvoptions) FROM pg_foreign_server")

	worker.Exec("ALTER TYPE mood ADD VALUE 'low'")
	rig.WantDrift(t, c, "t worker: The copy of type public.mood differs.")
	c.Post("/drift/repairs", rig.Form("table", "t")).Refused("not_repairable")
}
