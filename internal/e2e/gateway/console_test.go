package gateway

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func TestSwitchingOnAndOff(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec("CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t SELECT k, 0 FROM generate_series(1, 20) k")
	hazards := rig.Decode[verdict.Verdict](c.Post("/distributions/plan", rig.MembersForm("t/k")).Want(http.StatusOK)).Hazards
	for _, code := range []string{"statements", "concurrency", "atomicity"} {
		if !slices.ContainsFunc(hazards, func(h verdict.Hazard) bool { return h.Code == code && strings.Contains(h.Message, "gateway") }) {
			t.Errorf("the hazard %s does not say what a gateway does about it", code)
		}
	}
	c.Distribute("t", "k", 4)
	const links, upsert = "SELECT srvoptions FROM pg_foreign_server ORDER BY srvname", "INSERT INTO t VALUES (1, 0) ON CONFLICT (k) DO UPDATE SET n = t.n + 1 RETURNING n"
	direct := c.Coordinator.Text(links)
	switchTo := func(address string, more ...string) rig.Response {
		return c.Post("/gateway", rig.Form(append(more, "link_address", address)...))
	}

	c.Get("/gateway").Want(http.StatusOK, `{"link_address":"","gateways":[]}`)
	switchTo(c.Workers[0].Server.Address()).Refused("no_gateway")
	g := c.NewGateway(rig.GatewayOptions{Flags: []string{"--metrics-listen", "127.0.0.1:0"}})
	for _, address := range []string{"gateway", ":6433", "a,b:6433", "/tmp:6433", "gateway:0", "gateway:70000", "gateway:x"} {
		switchTo(address).Refused("bad_field")
	}
	c.Post("/gateway", rig.Form("address", g.LinkAddress)).Refused("bad_field")
	switchTo(g.Address).Refused("gateway_probe")
	switchTo(c.Workers[0].Server.Address()).Refused("gateway_probe")
	c.Coordinator.Want(direct, links)

	// While it is off, and in a transaction from before it was on, the marker would run as it is.
	client, early := g.As(rig.AppRole).Session(), g.As(rig.AppRole).Session()
	client.Fails("0A000", upsert)
	early.Exec("BEGIN; SELECT FROM t")
	c.Workers[0].Want("shardhelm link "+early.Text("SELECT pg_backend_pid()"), "SELECT trim(application_name) FROM pg_stat_activity WHERE state = 'idle in transaction'")
	switchTo(g.LinkAddress).Want(http.StatusOK, `"link_address":"`+g.LinkAddress+`"`)
	switchTo(g.LinkAddress).Want(http.StatusOK)
	early.Fails("40001", upsert)
	early.Exec("ROLLBACK")
	early.Want("1", upsert)
	client.Want("2", upsert)
	client.Exec("UPDATE t SET n = n + 1")

	rig.Eventually(t, "the gateway reports its clients and commits", func() bool {
		running := rig.Decode[topology.Gateways](c.Get("/gateway").Want(http.StatusOK)).Running
		return len(running) == 1 && running[0].Address == g.Address && running[0].Clients == 2 && running[0].Totals.TwoPhaseCommits == 1
	})
	rig.NewClient(t, g.Command.Expect(`Metrics at (\S+)/metrics`)).Pages().Get("/metrics").Want(http.StatusOK, "shardhelm_gateway_clients 2\n",
		`shardhelm_gateway_commits_total{kind="one_worker"} 2`, `shardhelm_gateway_pool_connections{node="worker-2",state="idle"} 1`)

	switchTo("").Want(http.StatusConflict, "gateway_clients")
	switchTo("", "accept", "gateway_clients").Want(http.StatusOK)
	c.Coordinator.Want(direct, links)
	client.Fails("0A000", upsert)
	client.Want("22", "SELECT sum(n) FROM t")
	c.Get("/history").Want(http.StatusOK, "Switched the gateway off.", "Switched the gateway on")

	switchTo(g.LinkAddress).Want(http.StatusOK)
	g.Command.Interrupt()
	c.Get("/").Want(http.StatusOK, "The gateway is switched on, but none is running")
	switchTo("").Want(http.StatusOK, `{"link_address":"","gateways":[]}`)
}

func TestBadFlagsAreNamed(t *testing.T) {
	t.Parallel()
	for flag, value := range map[string]string{
		"--pool-size": "0", "--pool-timeout": "0", "--advertise": "gateway", "--listen": "127.0.0.1:x", "--link-listen": "127.0.0.1:x", "--tls-cert": "missing.pem",
	} {
		// The flags are checked before the coordinator is looked for.
		args := []string{"gateway", "--coordinator", "no URL", "--listen", "127.0.0.1:0", "--link-listen", "127.0.0.1:0", flag, value}
		rig.WantExit(t, rig.Launch(t.Context(), t, nil, args...), 1, flag)
	}
}
