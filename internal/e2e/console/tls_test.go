package console

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func wantSecureCookie(t *testing.T, header http.Header, want bool) {
	t.Helper()
	if cookie, err := http.ParseSetCookie(header.Get("Set-Cookie")); err != nil || cookie.Secure != want {
		t.Errorf("cookie %v (%v), want Secure to be %t", cookie, err, want)
	}
}

func TestConsoleSpeaksTLS(t *testing.T) {
	t.Parallel()
	database := rig.NewDatabase(t)
	certFile, keyFile := rig.WriteCertificate(t, t.TempDir())
	rig.WantExit(t, rig.Launch(t.Context(), t, nil, "serve", "--coordinator", database.URL, "--tls-cert", certFile), 1, "together")
	serve, client := rig.ServeAlone(t, database, nil, "--tls-cert", certFile, "--tls-key", keyFile)

	roots := x509.NewCertPool()
	if certificate, err := os.ReadFile(certFile); err != nil || !roots.AppendCertsFromPEM(certificate) {
		t.Fatal("the certificate cannot be read:", err)
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, serve.Expect(`Sign in: +(https://\S+)`), nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	wantSecureCookie(t, response.Header, true)

	variables := rig.Variables{"SHARDHELM_LISTEN": strings.TrimPrefix(client.URL, "https://"), "SHARDHELM_TLS_CERT": certFile}
	rig.WantExit(t, rig.Launch(t.Context(), t, variables, "health"), 0)
	database.Server.Stop()
	rig.WantExit(t, rig.Launch(t.Context(), t, variables, "health"), 1, "not ready")
}

func TestConsoleBehindAProxy(t *testing.T) {
	t.Parallel()
	database, variables, key := rig.NewDatabase(t), rig.Variables{"SHARDHELM_TOKEN": rig.Token}, url.Values{"key": {rig.Token}}
	_, plain := rig.ServeAlone(t, database, variables)
	wantSecureCookie(t, plain.Post("/sign-in", key).Header, false)
	wantSecureCookie(t, plain.With("X-Forwarded-Proto", "https").Post("/sign-in", key).Header, true)

	// This proxy would send its own Host, and no X-Forwarded-Proto.
	serve, client := rig.ServeAlone(t, database, variables, "--public-url", "https://Console.example.com:443/")
	serve.Expect(`Sign in: +https://console.example.com/sign-in`)
	wantSecureCookie(t, client.With("Origin", "https://console.example.com").Post("/sign-in", key).Header, true)
	for origin, want := range map[string]int{"https://console.example.com": http.StatusSwitchingProtocols, "https://example.com": http.StatusForbidden} {
		if _, status := rig.DialLive(t, client.With("Origin", origin), ""); status != want {
			t.Errorf("a websocket from %s got status %d, want %d", origin, status, want)
		}
	}
}

func TestSSLModeHoldsForNodesAndLinks(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, Unenrolled: true, WorkerSettings: localpg.Settings{"ssl": "off"}})
	worker := c.Workers[0]
	add := func(parameters, linkAddress string) rig.Response {
		address := strings.Replace(worker.ConsoleURL(), "sslmode=disable", parameters, 1)
		return c.Post("/nodes", url.Values{"name": {worker.Name}, "url": {address}, "link_address": {linkAddress}})
	}
	add("sslmode=require", "").Want(http.StatusUnprocessableEntity, "TLS")

	trusted, _ := rig.WriteCertificate(t, worker.Server.DataDir())
	if err := worker.Server.Restart(t.Context(), localpg.Settings{"ssl": "on"}); err != nil {
		t.Fatal(err)
	}
	other, _ := rig.WriteCertificate(t, t.TempDir())
	add("sslmode=verify-full&sslrootcert="+other, "").Want(http.StatusUnprocessableEntity, "certificate")
	// Only the link reaches the server by a name that its certificate lacks.
	_, port, _ := strings.Cut(worker.Server.Address(), ":")
	add("sslmode=verify-full&sslrootcert="+trusted, "localhost:"+port).Want(http.StatusUnprocessableEntity, "does not match host name")

	add("sslmode=verify-full&sslrootcert="+trusted, "").Want(http.StatusOK)
	c.Owner.Exec(rig.SmallTable)
	c.Distribute("t", "k", 2)
	c.App.Session().Want("1000", "SELECT count(*) FROM t")
	rig.Open(t, worker.Server.AdminURL("postgres")).Want("t", `SELECT bool_and(ssl) AND count(DISTINCT usename) = 2
		FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE usename <> 'postgres'`)
}
