package nodes

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// ourObjects lists what Shardhelm has made on a worker.
const ourObjects = "SELECT nspname FROM pg_namespace WHERE nspname ^@ 'shardhelm' UNION SELECT rolname FROM pg_roles WHERE rolname ^@ 'shardhelm'"

func TestWorkerJoinsAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	worker := c.Workers[1]
	c.Coordinator.Want("2", "SELECT node_id FROM shardhelm.link_2")

	c.Post("/nodes/worker-2/remove", nil).Want(http.StatusOK)
	c.Coordinator.Want("shardhelm_worker_1", "SELECT srvname FROM pg_foreign_server")
	worker.Want("", ourObjects)

	c.Enroll(worker)
	c.Coordinator.Want("3", "SELECT node_id FROM shardhelm.link_3")
	c.Post("/nodes/coordinator/remove", nil).Refused("is_coordinator")
	c.Post("/nodes/worker-1/routing", url.Values{"routing": {"on"}}).Refused("postgres_fdw")
	c.NoLeftovers()
}

func TestWorkerThatIsDownCanBeRemovedAndAddedAgain(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	worker := c.Workers[0]
	worker.Server.Crash()
	c.Post("/nodes/worker-1/remove", nil).Want(http.StatusOK)
	worker.Restart()
	c.Enroll(worker)
	worker.Want("1", "SELECT count(*) FROM pg_roles WHERE rolname ^@ 'shardhelm'")
}

func TestUnfitWorkersAreRefused(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Unenrolled: true})
	c.Enroll(c.Workers[0])
	spare := c.Workers[1]
	spare.Exec("CREATE DATABASE latin OWNER console ENCODING 'LATIN1' TEMPLATE template0")
	fit := spare.URLFor(rig.ConsoleRole)

	for _, test := range []struct{ code, field, value string }{
		{"is_coordinator", "url", c.Coordinator.URLFor(rig.ConsoleRole)},
		{"already_added", "url", strings.Replace(c.Workers[0].URLFor(rig.ConsoleRole), "127.0.0.1", "localhost", 1)},
		{"node_unreachable", "url", spare.Server.URL(rig.ConsoleRole, rig.Password+"x", rig.Database)},
		{"node_unreachable", "url", spare.Server.URL(rig.ConsoleRole, rig.Password, "missing")},
		{"bad_url", "url", "postgres://console:" + rig.Password + "%@127.0.0.1/app"},
		{"bad_url", "url", "host=127.0.0.1 port=x password=" + rig.Password},
		{"bad_url", "url", ""},
		{"encoding", "url", spare.Server.URL(rig.ConsoleRole, rig.Password, "latin")},
		{"bad_name", "name", "<b>"},
		{"name_taken", "name", "coordinator"},
		{"bad_link_address", "link_address", "nowhere"},
		{"bad_field", "routing", "maybe"},
		// The link leads to a server that does not know its role.
		{"link", "link_address", c.Coordinator.Server.Address()},
	} {
		form := url.Values{"name": {"spare"}, "url": {fit}}
		form.Set(test.field, test.value)
		c.Post("/nodes", form).Refused(test.code)
		c.Pages().Post("/nodes", form).Want(http.StatusUnprocessableEntity, `role="alert"`)
	}
	spare.Want("", ourObjects)
	c.Coordinator.Want("worker-1", "SELECT name FROM shardhelm.workers")
	if log := c.Command.Stderr.String(); strings.Contains(log, rig.Password) || strings.Contains(log, rig.Token) {
		t.Errorf("the log shows a secret:\n%s", log)
	}
}

func TestFollowingTheFixesMakesAWorkerFit(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, Unenrolled: true, WorkerSettings: localpg.Settings{"max_prepared_transactions": "0"}})
	worker := c.Workers[0]
	worker.Exec("ALTER ROLE console NOCREATEROLE; ALTER DATABASE app OWNER TO postgres")
	c.Coordinator.Exec("DROP EXTENSION postgres_fdw")

	answer := c.Post("/nodes", url.Values{"name": {worker.Name}, "url": {worker.URLFor(rig.ConsoleRole)}})
	c.Coordinator.Exec(answer.Refused("postgres_fdw").Fix)
	for _, code := range []string{"create_role", "create_schema", "prepared_transactions"} {
		worker.Exec(answer.Refused(code).Fix)
	}
	// The command line that gave the bad setting overrides ALTER SYSTEM.
	advised := worker.Text("SELECT setting FROM pg_file_settings WHERE name = 'max_prepared_transactions'")
	if err := worker.Server.Restart(t.Context(), localpg.Settings{"max_prepared_transactions": advised}); err != nil {
		t.Fatal(err)
	}
	c.Enroll(worker)
}
