package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestServeSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	serve := func(url string, flags ...string) *rig.Command {
		variables := rig.Variables{"SHARDHELM_COORDINATOR": url, "SHARDHELM_LISTEN": "127.0.0.1:0"}
		return rig.Launch(t.Context(), t, variables, append([]string{"serve"}, flags...)...)
	}
	good := c.Coordinator.URLFor(rig.ConsoleRole)

	rig.WantExit(t, serve(""), 1, `"coordinator" not set`)
	rig.WantExit(t, serve("", good), 1, "flags only")
	rig.WantExit(t, serve("postgres://console:"+rig.Password+"%@127.0.0.1/app"), 1, "percent-encoded")
	rig.WantExit(t, serve(strings.Replace(good, rig.Password, rig.Password+"x", 1)), 1, "password authentication failed")
	rig.WantExit(t, serve(c.Workers[0].URLFor(rig.ConsoleRole)), 1, "is a worker of cluster")
	rig.WantExit(t, serve(good, "--listen", strings.TrimPrefix(c.URL, "http://")), 1, "--listen")
	rig.WantExit(t, serve(good, "--max-connections", "0"), 1, "at least 1")

	c.Workers[0].Exec("INSERT INTO shardhelm.node_versions (version_id, is_applied) VALUES (9999, true)")
	rig.WantExit(t, serve(good), 1, "worker-1", "version 9999", "upgrade")
	c.Coordinator.Exec("INSERT INTO shardhelm.coordinator_versions (version_id, is_applied) VALUES (9999, true)")
	rig.WantExit(t, serve(good), 1, "coordinator metadata is at version 9999", "upgrade")
}

func TestServeWithoutATokenPrintsALink(t *testing.T) {
	t.Parallel()
	database := rig.NewDatabase(t)
	serve := rig.Launch(t.Context(), t, nil, "serve", "--coordinator", database.URL, "--listen", "127.0.0.1:0", "--log-level", "debug")
	client := rig.NewClient(t, serve.Expect(`Ready at (\S+)`))
	client.With("Authorization", "Bearer ").Get("/nodes").Want(http.StatusUnauthorized)

	key := serve.Expect(`/sign-in\?key=(\S+)`)
	cookie, _, _ := strings.Cut(client.Get("/sign-in?key="+key).Want(http.StatusSeeOther).Header.Get("Set-Cookie"), ";")
	client.With("Authorization", "").With("Cookie", cookie).Pages().Get("/").Want(http.StatusOK, "There is no worker")

	database.Server.Stop()
	client.Get("/healthz").Want(http.StatusOK)
	client.Get("/readyz").Want(http.StatusServiceUnavailable)
	if status := serve.Interrupt(); status != 0 || strings.Contains(serve.Stderr.String(), key) {
		t.Errorf("status %d, want 0 and a log without the key:\n%s", status, &serve.Stderr)
	}
}

func TestRecoverSettlesOnlyThisClustersTransactions(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	c.StopConsole()
	worker, prefix := c.Workers[0], "shardhelm:"+c.Coordinator.Text("SELECT cluster_id FROM shardhelm.identity")
	for table, gid := range map[string]string{"decided": prefix + ":7:s:1.1:0", "undecided": prefix + ":8:s:1.1:0", "theirs": "shardhelm:other:7:s:1.1:0"} {
		worker.As(rig.ConsoleRole).Exec(fmt.Sprintf("BEGIN; CREATE TABLE %s (); PREPARE TRANSACTION '%s'", table, gid))
	}
	c.Coordinator.Exec("INSERT INTO shardhelm.commit_records VALUES ($1, 7, '{1}')", prefix+":7:s:1.1")
	recoverAll := func() *rig.Command { return c.CLI("recover", "--coordinator", c.Coordinator.URLFor(rig.ConsoleRole)) }

	worker.Server.Crash()
	rig.WantExit(t, recoverAll(), 1, "worker-1")
	worker.Restart()
	rig.WantExit(t, recoverAll(), 0, ":7:s:1.1:0: committed", ":8:s:1.1:0: rolled back")
	worker.Want("decided", "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
	worker.Exec("ROLLBACK PREPARED 'shardhelm:other:7:s:1.1:0'")
	rig.WantExit(t, recoverAll(), 0, "No transaction is in doubt")

	// A running console does the same by itself.
	c.StartConsole()
	worker.As(rig.ConsoleRole).Exec("BEGIN; PREPARE TRANSACTION '" + prefix + ":9:s:1.1:0'")
	worker.Until("SELECT count(*) = 0 FROM pg_prepared_xacts")
}

// This is how compose.yaml starts the console: a superuser, new databases, and nothing but variables.
func TestServeComesUpReadyToUse(t *testing.T) {
	t.Parallel()
	coordinator, first, second := rig.NewDatabase(t), rig.NewDatabase(t), rig.NewDatabase(t)
	variables := rig.Variables{
		"SHARDHELM_WORKER": "worker-1=" + first.URL + " worker-2=" + second.URL, "SHARDHELM_ADMIN_PASSWORD": rig.Password, "SHARDHELM_LOG_JSON": "true",
	}
	for range 2 {
		serve, client := rig.ServeAlone(t, coordinator, variables)
		client.SignedInBy(client.TrySignIn("admin", rig.Password)).Get("/nodes").Want(http.StatusOK, "worker-1", "worker-2")
		serve.Interrupt()
		rig.WantExit(t, serve, 0, `"path":"/sign-in"`)
		for line := range strings.Lines(serve.Stderr.String()) {
			if !json.Valid([]byte(line)) {
				t.Errorf("a line of the log is not JSON: %s", line)
			}
		}
	}
	rig.WantExit(t, rig.Launch(t.Context(), t, nil, "serve", "--coordinator", coordinator.URL, "--worker", first.URL), 1, "name=URL")
}
