package nodes

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
)

const (
	spareSessions = "FROM pg_stat_activity WHERE application_name = 'shardhelm spare'"
	listSpares    = "SELECT pid " + spareSessions + " ORDER BY pid"
)

// leaveRoom limits the console's role on a server to its other sessions and so many more.
func leaveRoom(node *rig.Node, more int) {
	others := node.Int("SELECT count(*) FROM pg_stat_activity WHERE usename = $1 AND application_name <> 'shardhelm spare'", rig.ConsoleRole)
	node.Exec(fmt.Sprintf("ALTER ROLE %s CONNECTION LIMIT %d", rig.ConsoleRole, others+more))
}

func TestTheNextJobTakesOverSpareConnections(t *testing.T) {
	l := lab.New(t, rig.Options{Workers: 1})
	l.Alike("CREATE INDEX ON t (n)")
	kept := l.Workers[0].Rows(listSpares)
	l.Alike("CREATE INDEX ON t (v)")
	if used := l.Workers[0].Rows(listSpares); len(kept) != lab.Shards || !slices.Equal(used, kept) {
		t.Errorf("the spare connections were %v, and are %v", kept, used)
	}
}

func TestSpareConnectionsMakeRoomOnASharedServer(t *testing.T) {
	l := lab.NewEmpty(t, rig.Options{Workers: 1})
	worker := l.Workers[0]
	worker.Exec("CREATE DATABASE sibling OWNER " + rig.ConsoleRole)
	l.Post("/nodes", url.Values{"name": {"sibling"}, "url": {worker.Server.URL(rig.ConsoleRole, rig.Password, "sibling")}}).Want(http.StatusOK)
	l.Prepare(lab.Tables)
	l.DistributeByK(8, "t")
	l.Change("CREATE INDEX ON t (n)")
	worker.Want("8", "SELECT count(*) "+spareSessions)

	leaveRoom(worker, 5)
	l.Change("ALTER TABLE t ADD c int")
	l.Owner.Want("100|0", "SELECT count(*) || '|' || count(c) FROM t")
}

func TestSpareConnectionsThatWereEndedAreNoRoom(t *testing.T) {
	l := lab.New(t, rig.Options{Workers: 1})
	worker := l.Workers[0]
	l.Alike("CREATE INDEX ON t (n)")
	worker.Want("4", "SELECT count(pg_terminate_backend(pid, 60000)) "+spareSessions)

	leaveRoom(worker, 2)
	checks := l.Plan("CREATE INDEX ON t (v)").Checks
	i := slices.IndexFunc(checks, func(c capacity.Check) bool { return c.Node == worker.Name && c.What == "connections" })
	// The console's own pool may have taken one since.
	if i < 0 || checks[i].Have < 1 || checks[i].Have > 2 {
		t.Errorf("with room for two connections, the plan found %+v", checks)
	}
}
