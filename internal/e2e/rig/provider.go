package rig

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"golang.org/x/oauth2"
)

// ClientID is the console's at every Provider. Its secret is Password.
const ClientID = "console"

// IDToken is what a Provider says of a user.
type IDToken struct {
	Issuer   string   `json:"iss"`
	Audience string   `json:"aud"`
	Expiry   int64    `json:"exp"`
	Nonce    string   `json:"nonce"`
	Subject  string   `json:"sub"`
	Name     string   `json:"preferred_username"`
	Groups   []string `json:"groups"`
	// Key signs it.
	Key *rsa.PrivateKey `json:"-"`
}

// Provider is an OpenID Connect provider on loopback. It asks no questions, and vouches for whomever it was last told to.
type Provider struct {
	*httptest.Server
	key *rsa.PrivateKey

	mu    sync.Mutex
	vouch func(*IDToken)
	// requests holds the query of each authorization, by its code.
	requests map[string]url.Values
}

// NewKey returns a key with which to sign ID tokens.
func NewKey(t testing.TB) *rsa.PrivateKey {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

// NewProvider starts a provider that lasts until the test ends.
func NewProvider(t testing.TB) *Provider {
	t.Helper()
	p := &Provider{key: NewKey(t), requests: map[string]url.Values{}}
	discovery := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: p.key.Public(), KeyID: "key", Algorithm: oidc.RS256}}}
	mux := http.NewServeMux()
	mux.Handle("/", discovery)
	mux.HandleFunc("/auth", p.authorize)
	mux.HandleFunc("/token", p.issue)
	p.Server = httptest.NewServer(mux)
	discovery.SetIssuer(p.URL)
	t.Cleanup(p.Close)
	return p
}

// Flags returns the flags of a console that uses the provider, with the groups admins, dbas and staff.
func (p *Provider) Flags() []string {
	return []string{"--oidc-issuer", p.URL, "--oidc-client-id", ClientID, "--oidc-admin-group", "admins", "--oidc-operator-group", "dbas", "--oidc-viewer-group", "staff"}
}

// Vouch sets the function that completes each ID token.
func (p *Provider) Vouch(vouch func(*IDToken)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.vouch = vouch
}

func (p *Provider) authorize(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	code, query := rand.Text(), r.URL.Query()
	p.requests[code] = query
	http.Redirect(w, r, query.Get("redirect_uri")+"?"+Form("code", code, "state", query.Get("state")).Encode(), http.StatusFound) //nolint:gosec // the test's console
}

func (p *Provider) issue(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
	request := p.requests[r.FormValue("code")]
	delete(p.requests, r.FormValue("code"))
	w.Header().Set("Content-Type", "application/json")
	client, secret, _ := r.BasicAuth()
	if client != ClientID || secret != Password || oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != request.Get("code_challenge") {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = w.Write([]byte(`{"error": "invalid_grant"}`))
		return
	}
	token := IDToken{Issuer: p.URL, Audience: ClientID, Expiry: time.Now().Add(time.Hour).Unix(), Nonce: request.Get("nonce"), Key: p.key}
	p.vouch(&token)
	claims, _ := json.Marshal(token) // plain fields cannot fail
	_, _ = w.Write([]byte(`{"access_token": "unused", "token_type": "Bearer", "id_token": "` + oidctest.SignIDToken(token.Key, "key", oidc.RS256, string(claims)) + `"}`))
}
