//go:build full

package nodes

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// provider gives an administrator what a managed service does.
const provider = `CREATE ROLE admin LOGIN CREATEROLE CREATEDB REPLICATION PASSWORD '` + rig.Password + `';
	GRANT pg_signal_backend, pg_read_all_stats TO admin WITH ADMIN OPTION`

func TestTheManualsSetUpNeedsNoSuperuser(t *testing.T) {
	t.Parallel()
	setUp := func(node *rig.Node, heading, database string) string {
		_, section, _ := strings.Cut(readDoc(t, "getting-started.md"), "## "+heading)
		blocks := regexp.MustCompile("(?s)```sql\n(.*?)```").FindStringSubmatch(section)
		psql(t, node.Server.URL("admin", rig.Password, database), strings.ReplaceAll(blocks[1], "'...'", "'"+rig.Password+"'"))
		replicate := documentedIn(t, "getting-started.md", "REPLICATION;")
		if node.Int("SELECT current_setting('server_version_num')::int") < 160000 {
			psql(t, node.Server.AdminURL("postgres"), replicate)
		} else {
			psql(t, node.Server.URL("admin", rig.Password, database), replicate)
		}
		return node.Server.URL("shardhelm", rig.Password, "app")
	}
	newServer := func() *rig.Node {
		node := rig.NewDatabase(t)
		psql(t, node.Server.AdminURL("postgres"), "DROP DATABASE app (FORCE); "+provider)
		return &rig.Node{DB: rig.Open(t, node.Server.AdminURL("postgres")), Server: node.Server}
	}
	coordinator, first, second := newServer(), newServer(), newServer()
	psql(t, coordinator.Server.URL("admin", rig.Password, "postgres"), "CREATE ROLE app_owner LOGIN PASSWORD '"+rig.Password+"'; CREATE DATABASE app")
	psql(t, coordinator.Server.URL("admin", rig.Password, "app"), "GRANT CREATE ON SCHEMA public TO app_owner")
	// A service lets its administrator install this extension.
	psql(t, coordinator.Server.AdminURL("app"), "CREATE EXTENSION postgres_fdw; GRANT USAGE ON FOREIGN DATA WRAPPER postgres_fdw TO admin WITH GRANT OPTION")
	owner := rig.Open(t, coordinator.Server.URL("app_owner", rig.Password, "app"))
	owner.Exec(rig.SmallTable + "; CREATE TABLE kinds (id int PRIMARY KEY)")

	console := rig.Launch(t.Context(), t, rig.Variables{"SHARDHELM_TOKEN": rig.Token}, "serve", "--listen", "127.0.0.1:0",
		"--coordinator", setUp(coordinator, "Prepare the coordinator", "app"), "--worker", "first="+setUp(first, "Prepare each worker", "postgres"))
	c := rig.NewClient(t, console.Expect(`Ready at (\S+)`))
	c.Distribute("t", "k", 2)
	c.Succeed("/references", rig.Form("table", "kinds", "accept", "all"))

	// A database that belongs to another role gets its fixes.
	add := rig.Form("name", "second", "url", setUp(second, "Prepare each worker", "postgres"))
	psql(t, second.Server.AdminURL("postgres"), "ALTER DATABASE app OWNER TO admin")
	for _, code := range []string{"create_schema", "privilege"} {
		psql(t, second.Server.URL("admin", rig.Password, "app"), c.Post("/nodes", add).Refused(code).Fix)
	}
	c.Post("/nodes", add).Want(http.StatusOK)
	c.Await(c.Start("/rebalances"), jobs.Succeeded)
	c.Change("ALTER TABLE t ADD c int")
	c.Post("/nodes/second/rotate", nil).Want(http.StatusOK)
	owner.Want("1000", "SELECT count(*) FROM t WHERE c IS NULL")
	c.Post("/locks/terminate", rig.Form("node", "coordinator", "pid", owner.Session().Text("SELECT pg_backend_pid()"))).Want(http.StatusOK)
	c.AwaitProblems()
}

func TestNoOptionOfAURLIsDroppedInSilence(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, Unenrolled: true, WorkerSettings: ownServer})
	worker := c.Workers[0]
	root, _ := rig.WriteCertificate(t, worker.Server.DataDir())
	if err := worker.Server.Restart(t.Context(), localpg.Settings{"ssl": "on"}); err != nil {
		t.Fatal(err)
	}
	with := func(options string) string {
		return strings.Replace(worker.ConsoleURL(), "sslmode=disable", options, 1)
	}
	c.Post("/nodes", rig.Form("name", "w", "url", with("sslcrl=list.crl"))).Want(http.StatusUnprocessableEntity, "does not support the URL's option sslcrl")
	const options = "sslmode=verify-full&channel_binding=require&keepalives=1&keepalives_idle=30&ssl_min_protocol_version=TLSv1.3&gssencmode=disable"
	c.Post("/nodes", rig.Form("name", "w", "url", with(options+"&sslrootcert="+root))).Want(http.StatusOK)
	const has = "SELECT srvoptions @> string_to_array($1, '&') FROM pg_foreign_server"
	c.Coordinator.Want("t", has, options)

	demanding := c.Post("/nodes/w", rig.Form("url", with("sslmode=require&require_auth=scram-sha-256")))
	if c.Coordinator.Int("SELECT current_setting('server_version_num')::int") < 160000 {
		demanding.Want(http.StatusUnprocessableEntity, "The link cannot have require_auth")
		return
	}
	demanding.Want(http.StatusOK)
	c.Coordinator.Want("t", has, "require_auth=scram-sha-256")
	c.Coordinator.Want("f", has, "channel_binding=require")
}

func TestTheAlertRules(t *testing.T) {
	t.Parallel()
	command := exec.CommandContext(t.Context(), "promtool", "test", "rules", "alerts_test.yml")
	command.Dir = "../../../deploy"
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	rules, err := os.ReadFile("../../../deploy/alerts.yml")
	if err != nil {
		t.Fatal(err)
	}
	c := rig.New(t, rig.Options{Workers: 1})
	c.Drift()
	for _, metric := range regexp.MustCompile(`shardhelm_\w+`).FindAllString(string(rules), -1) {
		rig.Eventually(t, "the metric "+metric, func() bool { return strings.Contains(c.Get("/metrics").Body, "# TYPE "+metric+" ") })
	}
}
