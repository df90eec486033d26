package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/observe/status"
)

// runningDemo is "shardhelm demo", a client of its console and its sample database.
type runningDemo struct {
	*rig.Client
	command *rig.Command
	db      *rig.DB
}

func launchDemo(t *testing.T, dir, workers string) *rig.Command {
	t.Helper()
	return rig.Launch(t.Context(), t, rig.Variables{"SHARDHELM_TOKEN": rig.Token}, "demo", "--dir", dir, "--workers", workers, "--listen", "127.0.0.1:0")
}

func startDemo(t *testing.T, dir, workers string) runningDemo {
	t.Helper()
	command := launchDemo(t, dir, workers)
	client := rig.NewClient(t, command.Expect(`Ready at (\S+)`))
	return runningDemo{Client: client, command: command, db: rig.Open(t, command.Expect(`Coordinator: (\S+)`))}
}

func TestDemoKeepsItsDataAcrossRestarts(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my demo")
	first := startDemo(t, dir, "1")
	first.db.Exec(smallTable)
	first.Distribute("t", "k", 4)
	wantExit(t, launchDemo(t, dir, "1"), 1, "another process is using it")
	worker := rig.Decode[status.Overview](first.Get("/")).Nodes[1]
	if status := first.command.Interrupt(); status != 0 {
		t.Fatalf("the demo ended with status %d", status)
	}
	if running, _ := filepath.Glob(filepath.Join(dir, "*", "data", "postmaster.pid")); len(running) > 0 {
		t.Errorf("servers were not stopped: %q", running)
	}
	password, err := os.ReadFile(filepath.Join(dir, "password"))
	if shown := strings.Count(first.command.Stdout.String()+first.command.Stderr.String(), string(password)); err != nil || shown != 1 {
		t.Errorf("the password was printed %d times, want once (%v)", shown, err)
	}

	// Something else takes the worker's port meanwhile.
	address, _, _ := strings.Cut(worker.Address, "/")
	_, port, _ := strings.Cut(address, ":")
	squatter, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer squatter.Close()

	second := startDemo(t, dir, "2")
	second.db.Want("1000", "SELECT count(*) FROM t")
	routed := rig.Open(t, strings.Replace(second.command.Expect(`Routing: +(\S+)`), "@", ":"+string(password)+"@", 1))
	rig.Eventually(t, "the routing worker's new link", func() bool {
		return !strings.Contains(routed.Text("SELECT srvoptions FROM pg_foreign_server WHERE srvname = 'shardhelm_worker_1'"), "port="+port+",")
	})
	routed.Want("1000", "SELECT count(*) FROM t")
	second.db.Want("worker-1\nworker-2", "SELECT name FROM shardhelm.workers WHERE active ORDER BY id")
}
