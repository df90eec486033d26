package console

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/observe/status"
)

func TestDemoKeepsItsDataAcrossRestarts(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my demo")
	first := rig.StartDemo(t, dir, "1")
	first.DB.Exec(rig.SmallTable)
	first.Distribute("t", "k", 4)
	rig.WantExit(t, rig.LaunchDemo(t, dir, "1"), 1, "another process is using it")
	worker := rig.Decode[status.Overview](first.Get("/")).Nodes[1]
	if status := first.Command.Interrupt(); status != 0 {
		t.Fatalf("the demo ended with status %d", status)
	}
	if running, _ := filepath.Glob(filepath.Join(dir, "*", "data", "postmaster.pid")); len(running) > 0 {
		t.Errorf("servers were not stopped: %q", running)
	}
	password, err := os.ReadFile(filepath.Join(dir, "password"))
	if shown := strings.Count(first.Command.Stdout.String()+first.Command.Stderr.String(), string(password)); err != nil || shown != 1 {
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

	second := rig.StartDemo(t, dir, "2")
	second.DB.Want("1000", "SELECT count(*) FROM t")
	routed := rig.Open(t, strings.Replace(second.Command.Expect(`Routing: +(\S+)`), "@", ":"+string(password)+"@", 1))
	rig.Eventually(t, "the routing worker's new link", func() bool {
		return !strings.Contains(routed.Text("SELECT srvoptions FROM pg_foreign_server WHERE srvname = 'shardhelm_worker_1'"), "port="+port+",")
	})
	routed.Want("1000", "SELECT count(*) FROM t")
	second.DB.Want("worker-1\nworker-2", "SELECT name FROM shardhelm.workers WHERE active ORDER BY id")
}
