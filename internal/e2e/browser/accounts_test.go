package browser

import (
	"net/http"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestBrowserManagesAccounts(t *testing.T) {
	t.Parallel()
	database, provider := rig.NewDatabase(t), rig.NewProvider(t)
	serve, client := rig.ServeAlone(t, database, rig.Variables{"SHARDHELM_OIDC_CLIENT_SECRET": rig.Password}, provider.Flags()...)
	b := rig.NewBrowser(t)
	b.Open(serve.Expect(`Sign in: +(\S+)`))
	b.Fill("password", rig.Password)
	b.Press("Set the password")
	b.Fill("label", "migrations in CI")
	b.DoubleClick("Make a token")
	b.Look("account")
	script := client.With("Authorization", "Bearer "+b.Eval(`document.getElementById("new-token").textContent`))
	script.Get("/nodes").Want(http.StatusOK)
	b.Reload()
	b.Lacks("new-token")
	database.Want("1", "SELECT count(*) FROM shardhelm.secrets WHERE kind = 'token'")

	b.Press("Accounts")
	b.Fill("name", "on-call")
	b.Fill("password", rig.Password)
	b.Press("Add the account")
	b.Look("accounts")
	b.Press("Revoke migrations in CI")
	script.Get("/nodes").Want(http.StatusUnauthorized)
	b.Press("on-call")
	b.Look("one account")

	b.Press("Sign out")
	b.Fill("name", "on-call")
	b.Fill("password", "a wrong password")
	b.Press("Sign in")
	b.See("The name or the password is wrong")
	b.Look("sign-in refused")
	b.Fill("password", rig.Password)
	b.Press("Sign in")
	b.See("There is no worker")

	provider.Vouch(func(token *rig.IDToken) { token.Subject, token.Name, token.Groups = "1", "ann", []string{"dbas"} })
	b.Press("Sign out")
	b.Open(client.URL + "/account")
	b.Press("Use single sign-on")
	b.See("signed in as ann, with the role operator")
}
