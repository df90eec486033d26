//go:build full

package nodes

import (
	"os"
	"os/exec"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestDocumentedBackupRestoresOntoNewServers(t *testing.T) {
	t.Parallel()
	old := rig.New(t, rig.Options{})
	old.Owner.Exec(rig.AdsSchema + "; CREATE TABLE t (k serial PRIMARY KEY); GRANT ALL ON t_k_seq TO app; INSERT INTO t DEFAULT VALUES")
	old.Await(old.Start("/distributions", "table", "companies", "key", "id", "table", "ads", "key", "company_id", "table", "clicks", "key", "company_id",
		"table", "t", "key", "k", "reference", "kinds", "shards", "3"), jobs.Succeeded)
	old.Route(old.Workers[1])
	const contents = "SELECT (SELECT array_agg(k ORDER BY k) FROM kinds k), array_agg((c, a) ORDER BY c, a) FROM clicks c JOIN ads a ON (a.company_id, a.id) = (c.company_id, c.ad)"
	want := old.App.Text(contents)
	old.StopConsole()

	dir := t.TempDir()
	shell := func(script, url, name string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), "sh", "-ec", script)
		command.Dir, command.Env = dir, append(os.Environ(), "URL="+url, "NAME="+name, "PATH="+rig.Program("")+":"+os.Getenv("PATH"))
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", name, err, output)
		}
	}
	var restored []*rig.Node
	for _, node := range old.Nodes() {
		shell(documentedIn(t, "backup.md", "pg_dumpall"), node.Server.AdminURL(rig.Database), node.Name)
		fresh := rig.NewDatabase(t)
		psql(t, fresh.Server.AdminURL("postgres"), "DROP DATABASE "+rig.Database+" (FORCE)")
		shell(documentedIn(t, "backup.md", "ON_ERROR_STOP"), fresh.Server.AdminURL("postgres"), node.Name)
		restored = append(restored, fresh)
	}
	coordinator := restored[0]
	readdress := []string{"readdress", "--coordinator", coordinator.ConsoleURL()}
	for i, worker := range old.Workers {
		worker.Server.Crash()
		readdress = append(readdress, "--worker", worker.Name+"="+restored[i+1].ConsoleURL())
	}
	rig.WantExit(t, rig.Launch(t.Context(), t, nil, readdress...), 0)
	old.Coordinator.Server.Crash()

	console := rig.Launch(t.Context(), t, rig.Variables{"SHARDHELM_TOKEN": rig.Token}, "serve", "--coordinator", coordinator.ConsoleURL(), "--listen", "127.0.0.1:0")
	client := rig.NewClient(t, console.Expect(`Ready at (\S+)`))
	app, routed := coordinator.As(rig.AppRole), restored[2].As(rig.AppRole)
	app.Want(want, contents)
	rig.Eventually(t, "the routing worker's new links", func() bool { return routed.Try(contents) == nil })
	routed.Want(want, contents)

	client.Change("ALTER TABLE t ADD c int DEFAULT 7")
	routed.Want("2|7", "INSERT INTO t DEFAULT VALUES RETURNING k, c")
	app.Exec("INSERT INTO kinds VALUES (4, 'new'); INSERT INTO ads VALUES (1, 3, 4)")
}
