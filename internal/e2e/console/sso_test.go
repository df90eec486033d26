package console

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// visitProvider begins a sign-in, and returns the browser and the path to which the provider sends it back.
func visitProvider(t *testing.T, client *rig.Client, provider *rig.Provider) (browser *rig.Client, callback string) {
	t.Helper()
	begun := client.Anonymous().Pages().Get("/sign-in/oidc?next=/jobs")
	back := rig.NewClient(t, provider.URL).Anonymous().Get(strings.TrimPrefix(begun.Header.Get("Location"), provider.URL)).Want(http.StatusFound)
	return client.SignedInBy(begun).Pages(), strings.TrimPrefix(back.Header.Get("Location"), client.URL)
}

func TestSingleSignOn(t *testing.T) {
	t.Parallel()
	provider := rig.NewProvider(t)
	variables := rig.Variables{"SHARDHELM_OIDC_CLIENT_SECRET": rig.Password, "SHARDHELM_ADMIN_PASSWORD": rig.Password}
	_, client := rig.ServeAlone(t, rig.NewDatabase(t), variables, provider.Flags()...)
	admin := client.SignedInBy(client.TrySignIn("admin", rig.Password))
	signIn := func(change func(*rig.IDToken)) rig.Response {
		provider.Vouch(func(token *rig.IDToken) {
			token.Subject, token.Name, token.Groups = "1", "Ann", []string{"staff", "dbas"}
			change(token)
		})
		browser, callback := visitProvider(t, client, provider)
		return browser.Get(callback)
	}
	wantRefused := func(answer rig.Response, reason string) {
		t.Helper()
		if cookie := answer.Want(http.StatusUnauthorized, reason).Header.Get("Set-Cookie"); cookie != "" {
			t.Errorf("a refusal for %q sets %s", reason, cookie)
		}
	}

	otherKey := rig.NewKey(t)
	for reason, change := range map[string]func(*rig.IDToken){
		"nonce is wrong":             func(token *rig.IDToken) { token.Nonce = "another" },
		"expected audience":          func(token *rig.IDToken) { token.Audience = "another" },
		"token is expired":           func(token *rig.IDToken) { token.Expiry = time.Now().Add(-time.Hour).Unix() },
		"different provider":         func(token *rig.IDToken) { token.Issuer += "/another" },
		"failed to verify signature": func(token *rig.IDToken) { token.Key = otherKey },
		"None of your groups":        func(token *rig.IDToken) { token.Groups = []string{"guests"} },
		"named admin already":        func(token *rig.IDToken) { token.Name = "admin" },
		"cannot be an account":       func(token *rig.IDToken) { token.Name = "operator" },
	} {
		wantRefused(signIn(change), reason)
	}
	browser, callback := visitProvider(t, client, provider)
	other, _ := visitProvider(t, client, provider)
	wantRefused(other.Get(callback), "state is wrong")
	wantRefused(client.Anonymous().Pages().Get(callback), "state is wrong")
	wantRefused(client.Anonymous().Pages().Get("/sign-in/oidc/callback?state=&code=x"), "state is wrong")
	browser.Get(callback)
	wantRefused(browser.Get(callback), "invalid_grant")
	admin.Get("/history?search=ann").Want(http.StatusOK, `"events":[]`)

	answer := signIn(func(*rig.IDToken) {})
	if next := answer.Header.Get("Location"); next != "/jobs" {
		t.Errorf("the sign-in leads to %q", next)
	}
	ann := client.SignedInBy(answer)
	ann.Get("/account").Want(http.StatusOK, `"name":"ann","role":"operator"`)
	ann.Post("/account/password", rig.Form("password", rig.Password)).Refused("single_sign_on")
	admin.Post("/accounts/ann/role", rig.Form("role", "admin")).Refused("single_sign_on")
	client.TrySignIn("ann", "").Want(http.StatusUnauthorized)
	script, _ := ann.NewToken(auth.Operator)

	// The account follows the subject, and its role the groups.
	signIn(func(token *rig.IDToken) { token.Name, token.Groups = "renamed", []string{"staff"} }).Want(http.StatusSeeOther)
	script.Get("/account").Want(http.StatusOK, `"name":"ann","role":"viewer"`)
	wantRefused(signIn(func(token *rig.IDToken) { token.Subject = "2" }), "named ann already")
	wantRefused(signIn(func(token *rig.IDToken) { token.Groups = nil }), "None of your groups")
	ann.Get("/account").Want(http.StatusUnauthorized)
	script.Get("/account").Want(http.StatusUnauthorized)
	admin.Get("/history?search=ann").Want(http.StatusOK, "Added the account ann", "Gave ann the role viewer", "Removed the account ann")
}

func TestLocalAccountsWorkWhileTheProviderIsDown(t *testing.T) {
	t.Parallel()
	provider := rig.NewProvider(t)
	provider.Close()
	database := rig.NewDatabase(t)
	_, client := rig.ServeAlone(t, database, rig.Variables{"SHARDHELM_ADMIN_PASSWORD": rig.Password}, provider.Flags()...)
	client.Anonymous().Pages().Get("/sign-in/oidc").Want(http.StatusBadGateway, "cannot be used just now", `name="password"`)
	client.SignedInBy(client.TrySignIn("admin", rig.Password)).Get("/accounts").Want(http.StatusOK)

	for want, flags := range map[string]string{
		"needs both":     "--oidc-issuer " + provider.URL,
		"let nobody in":  "--oidc-client-id c --oidc-issuer " + provider.URL,
		"must look like": "--oidc-client-id c --oidc-viewer-group g --oidc-issuer 127.0.0.1",
	} {
		args := append([]string{"serve", "--coordinator", database.URL, "--listen", "127.0.0.1:0"}, strings.Fields(flags)...)
		rig.WantExit(t, rig.Launch(t.Context(), t, nil, args...), 1, want)
	}
}
