package nodes

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// withEveryRouter returns a cluster with the table t, and the application's three ways to it.
func withEveryRouter(t *testing.T, options rig.Options) (c *rig.Cluster, ways []*rig.DB) {
	t.Helper()
	c = rig.New(t, options)
	c.Owner.Exec("CREATE TABLE t (k int, v text)")
	c.Distribute("t", "k", 2)
	routed, gateway := c.Route(c.Workers[1]), c.NewGateway(rig.GatewayOptions{})
	gateway.SwitchOn()
	return c, []*rig.DB{c.App, routed, gateway.As(rig.AppRole)}
}

func TestAWorkerGetsANewAddress(t *testing.T) {
	t.Parallel()
	c, ways := withEveryRouter(t, rig.Options{})
	old, shard := c.Workers[0], c.Placements("t")[0].Table
	insert := "INSERT INTO t VALUES (" + c.KeysByWorker("t")[0][0] + ", $1)"
	// Each has a session whose link to the old address is open.
	for i, way := range ways {
		ways[i] = way.Session()
		ways[i].Exec(insert, "before")
	}
	other, next := c.NewConsole(), old.TakeBackup().Start(nil)
	c.AwaitGeneration()

	post := func(pairs ...string) rig.Response { return c.Post("/nodes/worker-1", rig.Form(pairs...)) }
	post("url", c.Workers[1].ConsoleURL()).Refused("other_database")
	post("url", "postgres://u:a@b@host/app").Refused("bad_url")
	post("link_address", "nowhere").Refused("bad_link_address")
	c.Post("/nodes/coordinator", rig.Form("url", next.ConsoleURL())).Refused("is_coordinator")
	c.Post("/nodes/nobody", nil).Want(http.StatusNotFound)
	post("url", next.ConsoleURL()).Want(http.StatusConflict, "old_primary", "went_back")
	post("url", next.ConsoleURL(), "link_address", old.Server.Address(), "accept", "all").Want(http.StatusUnprocessableEntity, "another server than the URL")
	post("url", next.ConsoleURL(), "accept", "all").Want(http.StatusOK)

	for _, way := range ways {
		way.Exec(insert, "after")
	}
	const counts = "SELECT count(*) FILTER (WHERE v = 'before'), count(*) FILTER (WHERE v = 'after') FROM "
	next.Want("3|3", counts+shard)
	old.Want("3|0", counts+shard)
	old.Want("f", "SELECT bool_or(rolcanlogin) FROM pg_roles WHERE starts_with(rolname, 'shardhelm_link_')")
	other.Change("ALTER TABLE t ADD c int")
	next.Want("0", "SELECT count(c) FROM "+shard)
	other.Pages().Get("/history").Want(http.StatusOK, "Pointed worker-1 at "+next.Server.Address())
	c.AwaitProblems()

	// It comes back elsewhere with another password, while the routing worker is away.
	c.Workers[1].Server.Stop()
	last := next.TakeBackup().Start(nil)
	last.Exec("ALTER ROLE console PASSWORD 'another'")
	next.Server.Crash()
	post("url", last.ConsoleURL()).Refused("node_unreachable")
	post("url", strings.Replace(last.ConsoleURL(), rig.Password, "another", 1), "accept", "went_back").Want(http.StatusOK, `"pending_routers":["worker-2"]`)
	c.Workers[1].Restart()
	routed := c.Workers[1].As(rig.AppRole)
	rig.Eventually(t, "the routing worker to follow", func() bool { return routed.Try(insert, "last") == nil })
	last.Want("1", "SELECT count(*) FROM "+shard+" WHERE v = 'last'")
}

// keepSigningIn writes through a new session, and so a new link, again and again.
func keepSigningIn(t *testing.T, ways []*rig.DB) (stop func() int64) {
	t.Helper()
	var stopped atomic.Bool
	var rows atomic.Int64
	var clients sync.WaitGroup
	for _, way := range ways {
		clients.Go(func() {
			for !stopped.Load() {
				conn, err := pgx.Connect(t.Context(), way.URL)
				if err == nil {
					_, err = conn.Exec(t.Context(), "INSERT INTO t SELECT generate_series(1, 10)")
					_ = conn.Close(context.Background())
				}
				if err != nil {
					t.Errorf("a client got: %v", err)
					return
				}
				rows.Add(10)
			}
		})
	}
	return func() int64 {
		stopped.Store(true)
		clients.Wait()
		return rows.Load()
	}
}

const userMapping = `SELECT (SELECT option_value FROM pg_options_to_table(umoptions) WHERE option_name = 'user'),
	(SELECT option_value FROM pg_options_to_table(umoptions) WHERE option_name = 'password') FROM pg_user_mappings WHERE srvname = $1`

func signsIn(t *testing.T, node *rig.Node, credentials string) bool {
	t.Helper()
	role, password, _ := strings.Cut(credentials, "|")
	return rig.Open(t, node.Server.URL(role, password, rig.Database)).Try("SELECT") == nil
}

func TestALinksPasswordIsRotatedWithNoError(t *testing.T) {
	t.Parallel()
	c, ways := withEveryRouter(t, rig.Options{})
	stop := keepSigningIn(t, ways)
	for server, node := range map[string]*rig.Node{"shardhelm_worker_0": c.Coordinator, "shardhelm_worker_1": c.Workers[0]} {
		before := c.Coordinator.Text(userMapping, server)
		c.Post("/nodes/"+node.Name+"/rotate", nil).Want(http.StatusOK)
		after := c.Coordinator.Text(userMapping, server)
		if c.Workers[1].Want(after, userMapping, server); signsIn(t, node, before) || !signsIn(t, node, after) {
			t.Errorf("on %s, the old password works or the new one does not", node.Name)
		}
	}

	// The next console finishes what one has begun.
	before, interrupted := c.Coordinator.Text(userMapping, "shardhelm_worker_2"), c.Trap(fault.OnInterimRole)
	c.PostInBackground("/nodes/worker-2/rotate", nil)
	interrupted.Wait()
	interim := c.Coordinator.Text(userMapping, "shardhelm_worker_2")
	c.StopConsole()
	c.StartConsole()
	c.Coordinator.Until("SELECT NOT EXISTS (SELECT FROM shardhelm.due_rotations)")
	if signsIn(t, c.Workers[1], before) || signsIn(t, c.Workers[1], interim) {
		t.Error("an earlier password still works")
	}
	if rows := stop(); rows == 0 || int(rows) != c.App.Int("SELECT count(*) FROM t") {
		t.Errorf("the clients wrote %d rows, and the table has %d", rows, c.App.Int("SELECT count(*) FROM t"))
	}
}

func TestARoutingWorkerThatWasRemovedWhileAwayIsCutOff(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	c.Owner.Exec("CREATE TABLE t (k serial)")
	c.Distribute("t", "k", 2)
	leaving := rig.NewWorker(t, "leaving", rig.Options{})
	c.Enroll(leaving)
	c.Route(leaving).Exec("INSERT INTO t DEFAULT VALUES")
	leaving.Server.Stop()
	c.Post("/nodes/leaving/remove", nil).Want(http.StatusOK)
	leaving.Restart()
	for _, sql := range []string{"SELECT count(*) FROM t", "INSERT INTO t VALUES (5)", "INSERT INTO t DEFAULT VALUES"} {
		leaving.As(rig.AppRole).Fails(pgerrcode.SQLClientUnableToEstablishSQLConnection, sql)
	}
	c.App.Want("1", "SELECT count(*) FROM t")
	c.AwaitProblems()
}

func TestADrainingWorkerGetsNoNewShards(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(50, "t", "during", "joining", "after", "refused")
	c.Distribute("t", "k", 2)
	drain := c.Start("/rebalances", "drain", "worker-2", "cutover", "manual")
	c.Await(drain, jobs.Waiting)
	c.Distribute("during", "k", 3)
	joining := c.Start("/distributions", "table", "joining", "key", "k", "shards", "2")
	c.CutOver(drain)
	c.Await(joining, jobs.Succeeded)
	c.Distribute("after", "k", 4)
	c.Get("/nodes/worker-2").Want(http.StatusOK, `"draining":true`, `"placements":0`)
	c.Post("/rebalances/plan", nil).Want(http.StatusOK, `"moves":[]`)
	move := rig.Form("table", "t", "shard", "0", "node", "worker-2")
	c.Post("/moves", move).Refused("draining")

	c.Post("/nodes/worker-2/draining", rig.Form("draining", "off")).Want(http.StatusOK)
	c.Succeed("/moves", move)
	c.Post("/nodes/worker-2/draining", nil).Want(http.StatusOK)
	c.Post("/distributions", rig.Form("table", "refused", "key", "k", "shards", "2", "accept", "all")).Refused("draining")
}
