package browser

import (
	"net/http"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestBrowserManagesAccounts(t *testing.T) {
	t.Parallel()
	serve, client := rig.ServeAlone(t, rig.NewDatabase(t), nil)
	b := rig.NewBrowser(t)
	b.Open(serve.Expect(`Sign in: +(\S+)`))
	b.Fill("password", rig.Password)
	b.Press("Set the password")
	b.Fill("label", "migrations in CI")
	b.Press("Make a token")
	b.Look("account")
	script := client.With("Authorization", "Bearer "+b.Eval(`document.getElementById("new-token").textContent`))
	script.Get("/nodes").Want(http.StatusOK)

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
}
