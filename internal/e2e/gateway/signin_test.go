package gateway

import (
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func wantRefused(t *testing.T, url, code string) {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), url)
	if err == nil {
		_ = conn.Close(t.Context())
	}
	if pgerr.Code(err) != code {
		t.Errorf("%s gave %v, want SQLSTATE %s", url, err, code)
	}
}

func TestTheCoordinatorDecidesWhoGetsIn(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{})
	app := s.first.URLFor(rig.AppRole)
	s.first.As(rig.AppRole).Want("app|app", "SELECT current_user, current_database()")
	wantRefused(t, strings.Replace(app, rig.Password, "wrong", 1), "28P01")
	wantRefused(t, s.first.URLFor("nobody"), "28P01")
	wantRefused(t, strings.Replace(app, "/app?", "/postgres?", 1), "3D000")
	wantRefused(t, s.first.URLFor(rig.ConsoleRole)+"&replication=database", "0A000")
	wantRefused(t, app+"&Postgres_fdw.application_name=mine", "55P02")
	wantRefused(t, app+"&options=-c%20postgres_fdw.application_name%3Dmine", "55P02")

	// A client knows its own token. Without the link's password, that gets it nowhere.
	client := s.client(1)
	token := strings.NewReplacer(" ", "%20", "%p", "1").Replace(client.Text("SHOW postgres_fdw.application_name"))
	role := s.Workers[0].Text("SELECT rolname FROM pg_roles WHERE starts_with(rolname, 'shardhelm_link_')")
	for _, name := range []string{token, "psql"} {
		link := "@" + s.first.LinkAddress + "/shardhelm_worker_1?sslmode=disable&application_name=" + name
		wantRefused(t, "postgres://"+role+":"+rig.Password+link, "28P01")
		wantRefused(t, "postgres://app:"+rig.Password+link, "28000")
	}

	// Any role can write a commit record, but not one for an attempt whose name it has only read.
	const attempt = "shardhelm:x:g0123"
	client.Exec("BEGIN; SELECT shardhelm_gateway.record_commit($1, '{{1, NULL}, {-1, 1}}'); COMMIT", attempt)
	s.Coordinator.Want("0", "SELECT count(*) FROM shardhelm.commit_records WHERE attempt = $1 OR node_ids <> '{1}'", attempt)
	s.Coordinator.Until("SELECT count(*) = 0 FROM shardhelm.commit_records")
	client.Fails("42501", "SELECT FROM shardhelm.gateways")
}

// outsideAddress returns an address of this machine that is not its loopback's, or failing that one of the loopback's.
func outsideAddress(t *testing.T) net.IP {
	t.Helper()
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		t.Fatal(err)
	}
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil && !network.IP.IsLoopback() {
			return network.IP
		}
	}
	return net.IPv4(127, 0, 0, 1)
}

func TestTLSOnEveryLeg(t *testing.T) {
	t.Parallel()
	special := localpg.Settings{"ssl": "off"}
	c := rig.New(t, rig.Options{CoordinatorSettings: special, Workers: 1, WorkerSettings: special, Unenrolled: true})
	c.Coordinator.Exec("CREATE ROLE trusted LOGIN; CREATE ROLE clear LOGIN PASSWORD '" + rig.Password + "'")
	rules := filepath.Join(c.Coordinator.Server.DataDir(), "pg_hba.conf")
	if err := os.WriteFile(rules, []byte("host all trusted all trust\nhost all clear all password\nhost all all all scram-sha-256\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var roots []string
	for _, node := range c.Nodes() {
		root, _ := rig.WriteCertificate(t, node.Server.DataDir())
		if err := node.Server.Restart(t.Context(), localpg.Settings{"ssl": "on"}); err != nil {
			t.Fatal(err)
		}
		roots = append(roots, root)
		node.Restart()
	}
	secure := func(url, root string) string {
		return strings.Replace(url, "sslmode=disable", "sslmode=verify-full&sslrootcert="+root, 1)
	}
	rig.Eventually(t, "the console is back", func() bool { return c.Get("/readyz").Status == http.StatusOK })
	c.Post("/nodes", rig.Form("name", "worker-1", "url", secure(c.Workers[0].ConsoleURL(), roots[1]))).Want(http.StatusOK)
	c.Owner.Exec("CREATE TABLE t (k int PRIMARY KEY)")
	c.Distribute("t", "k", 2)

	plain := c.NewGateway(rig.GatewayOptions{})
	c.Post("/gateway", rig.Form("link_address", plain.LinkAddress)).Want(http.StatusConflict, "link_certificate")
	c.Post("/gateway", rig.Form("link_address", plain.LinkAddress, "accept", "all")).Refused("gateway_probe")

	certificate, key := rig.WriteCertificate(t, t.TempDir())
	options := rig.GatewayOptions{Flags: []string{"--tls-cert", certificate, "--tls-key", key, "--coordinator", secure(c.Coordinator.ConsoleURL(), roots[0])}}
	first, second := c.NewGateway(options), c.NewGateway(options)
	c.Post("/gateway", rig.Form("link_address", first.LinkAddress, "accept", "link_certificate")).Want(http.StatusOK)
	encrypted := secure(second.URLFor(rig.AppRole), certificate)
	for _, url := range []string{encrypted, encrypted + "&sslnegotiation=direct", second.URLFor(rig.AppRole) + "&require_auth=scram-sha-256"} {
		client := rig.Open(t, url)
		client.Want("t", "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
		client.Want("1", "INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET k = 1 RETURNING k")
	}
	wantRefused(t, strings.Replace(encrypted, rig.Password, "wrong", 1), "28P01")
	c.Workers[0].Want("t", "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name ~ 'gateway'")
	first.As("clear").Want("clear", "SELECT current_user")

	// The coordinator sees the gateway's address, so its rule for loopback must not admit a client from elsewhere.
	first.As("trusted").Want("trusted", "SELECT current_user")
	config, err := pgconn.ParseConfig(first.URLFor("trusted"))
	if err != nil {
		t.Fatal(err)
	}
	from := outsideAddress(t)
	config.DialFunc = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: from}}).DialContext
	conn, err := pgconn.ConnectConfig(t.Context(), config)
	if err == nil {
		err = conn.Close(t.Context())
	}
	if refusal, _ := errors.AsType[*pgconn.PgError](err); (refusal != nil && refusal.Code == "28000") == from.IsLoopback() {
		t.Errorf("a client from %s without a password got: %v", from, err)
	}

	c.Post("/gateway", rig.Form("link_address", "", "accept", "all")).Want(http.StatusOK)
	c.Coordinator.Want("t", "SELECT srvoptions @> ARRAY['sslmode=verify-full', 'sslrootcert=' || $1] FROM pg_foreign_server", roots[1])
}
