package console

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestTheFirstAdmin(t *testing.T) {
	t.Parallel()
	database := rig.NewDatabase(t)
	made := rig.Launch(t.Context(), t, nil, "admin", "Ada", "--coordinator", database.URL)
	rig.WantExit(t, made, 0, "ada is an admin")
	link := made.Expect(`/sign-in\?key=\S+`)
	first, client := rig.ServeAlone(t, database, nil)
	client.TrySignIn("ada", "").Want(http.StatusUnauthorized)

	ada := client.SignedInBy(client.Get(link))
	ada.Post("/account/password", url.Values{"password": {"short"}}).Refused("bad_password")
	ada.Post("/account/password", url.Values{"password": {rig.Password}}).Want(http.StatusOK)
	ada.Post("/account/password", url.Values{"password": {rig.Password}}).Refused("wrong_password")
	client.Get(link).Want(http.StatusUnauthorized)
	client.Get(first.Expect(`/sign-in\?key=\S+`)).Want(http.StatusUnauthorized)
	ada.Post("/accounts/ada/remove", nil).Refused("last_admin")
	ada.Post("/accounts/ada/role", url.Values{"role": {"viewer"}}).Refused("last_admin")
	for name, code := range map[string]string{"ADA": "name_taken", "operator": "name_taken", "a/b": "bad_name", "": "bad_name"} {
		ada.Post("/accounts", url.Values{"name": {name}, "role": {"viewer"}, "password": {rig.Password}}).Refused(code)
	}
	ada.Pages().Post("/accounts", url.Values{"name": {"kept"}, "role": {"root"}, "password": {rig.Password}}).Want(http.StatusUnprocessableEntity, `value="kept"`)
	database.Want("t", `SELECT starts_with(password_hash, '$argon2id$') FROM shardhelm.accounts`)

	// Once an admin has a password, a start neither prints a link nor sets another.
	second, _ := rig.ServeAlone(t, database, rig.Variables{"SHARDHELM_ADMIN_PASSWORD": "another password"})
	if output := second.Stdout.String(); strings.Contains(output, "key=") {
		t.Errorf("the console printed a link:\n%s", output)
	}
	client.TrySignIn("Ada", rig.Password).Want(http.StatusSeeOther)

	rig.WantExit(t, rig.Launch(t.Context(), t, rig.Variables{"SHARDHELM_ADMIN_PASSWORD": rig.Password + "2"}, "admin", "ada", "--coordinator", database.URL), 0)
	ada.Get("/").Want(http.StatusUnauthorized)
	client.TrySignIn("ada", rig.Password+"2").Want(http.StatusSeeOther)
	first.Interrupt()
	rig.WantExit(t, first, 0, "user=ada")
}

func TestWrongPasswordsAreLimited(t *testing.T) {
	t.Parallel()
	database := rig.NewDatabase(t)
	_, client := rig.ServeAlone(t, database, rig.Variables{"SHARDHELM_ADMIN_PASSWORD": rig.Password})
	for _, name := range []string{"admin", "nobody"} {
		var guessing sync.WaitGroup
		var tried atomic.Int32
		for range 15 {
			guessing.Go(func() {
				if client.TrySignIn(name, "a guess").Status != http.StatusTooManyRequests {
					tried.Add(1)
				}
			})
		}
		if guessing.Wait(); tried.Load() != 10 {
			t.Errorf("%d passwords were tried for %s, want 10", tried.Load(), name)
		}
	}
	client.Pages().TrySignIn("ADMIN", rig.Password).Want(http.StatusTooManyRequests, "15 min")
	database.Exec("UPDATE shardhelm.attempts SET expires_at = now()")
	client.TrySignIn("admin", rig.Password).Want(http.StatusSeeOther)
}

func TestAccessEndsAtOnceAndTakesItsSocketAlong(t *testing.T) {
	t.Parallel()
	database := rig.NewDatabase(t)
	_, client := rig.ServeAlone(t, database, rig.Variables{"SHARDHELM_ADMIN_PASSWORD": rig.Password})
	admin := client.SignedInBy(client.TrySignIn("admin", rig.Password))
	account := func(name string) *rig.Client { return admin.NewAccount(name, auth.Operator) }
	leaving, expiring, reset, removed, demoted := account("leaving"), account("expiring"), account("reset"), account("removed"), account("demoted")
	revoked, id := leaving.NewToken(auth.Operator)
	kept, keptID := leaving.NewToken(auth.Operator)
	removedToken, _ := removed.NewToken(auth.Viewer)
	demotedToken, _ := demoted.NewToken(auth.Operator)

	leaving.Post("/tokens", url.Values{"label": {"x"}, "role": {"admin"}}).Refused("bad_role")
	kept.Post("/tokens", url.Values{"label": {"x"}, "role": {"viewer"}}).Refused("not_in_person")
	demoted.Post(fmt.Sprintf("/tokens/%d/revoke", keptID), nil).Want(http.StatusNotFound)
	admin.Pages().Get("/accounts").Want(http.StatusOK, "&lt;b&gt;script")

	statuses := map[*rig.Client]int{demoted: http.StatusForbidden, demotedToken: http.StatusForbidden}
	for _, user := range []*rig.Client{leaving, expiring, reset, removed, revoked, removedToken} {
		statuses[user] = http.StatusUnauthorized
	}
	sockets := map[*rig.Client]*websocket.Conn{}
	for user := range statuses {
		sockets[user], _ = rig.DialLive(t, user, "")
	}
	leaving.Post(fmt.Sprintf("/tokens/%d/revoke", id), nil).Want(http.StatusOK)
	leaving.Post("/sign-out", nil).Want(http.StatusSeeOther)
	database.Exec("UPDATE shardhelm.secrets SET expires_at = now() WHERE account = 'expiring'")
	admin.Post("/accounts/reset/password", url.Values{"password": {"another password"}}).Want(http.StatusOK)
	admin.Post("/accounts/removed/remove", nil).Want(http.StatusOK)
	admin.Post("/accounts/demoted/role", url.Values{"role": {"viewer"}}).Want(http.StatusOK)
	for user, status := range statuses {
		user.Get("/changes/new").Want(status)
		deadline := time.Now().Add(rig.Patience)
		for err := sockets[user].SetReadDeadline(deadline); err == nil; {
			if _, _, err = sockets[user].ReadMessage(); os.IsTimeout(err) {
				t.Fatal("a socket outlasted its access")
			}
		}
	}
	kept.Get("/changes/new").Want(http.StatusOK)
}

func TestChangingTheConsolesTokenEndsItsSignIns(t *testing.T) {
	t.Parallel()
	database := rig.NewDatabase(t)
	_, before := rig.ServeAlone(t, database, rig.Variables{"SHARDHELM_TOKEN": rig.Token})
	browser := before.SignedInBy(before.Post("/sign-in", url.Values{"key": {rig.Token}}))
	browser.Get("/account").Want(http.StatusOK, `"role":"operator"`)
	_, after := rig.ServeAlone(t, database, rig.Variables{"SHARDHELM_TOKEN": "another token"})
	browser.URL = after.URL
	browser.Get("/account").Want(http.StatusUnauthorized)
}
