package console

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/shardhelm/shardhelm/handlers"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/views"
	"github.com/shardhelm/shardhelm/web"
)

// eachRoute visits every route that the console has, so that a new one is tested unasked.
func eachRoute(t *testing.T, visit func(method, path string)) {
	t.Helper()
	fill := strings.NewReplacer("{id}", "1", "{name}", "worker-1", "{action}", "cancel", "*", "console.css")
	err := chi.Walk(web.Routes(&handlers.Console{}), func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		visit(method, fill.Replace(pattern))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyHealthRoutesAreOpen(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	open := map[string]bool{"GET /healthz": true, "GET /readyz": true, "GET /sign-in": true, "GET /static/console.css": true}
	anonymous := c.With("Authorization", "")
	for _, stranger := range []*rig.Client{
		anonymous,
		anonymous.Pages(),
		c.With("Authorization", "Bearer wrong"),
		c.With("Authorization", "Bearer "),
		anonymous.With("Cookie", "shardhelm_"+c.Coordinator.Text("SELECT cluster_id FROM shardhelm.identity")+"=wrong"),
	} {
		eachRoute(t, func(method, path string) {
			want := http.StatusUnauthorized
			if open[method+" "+path] {
				want = http.StatusOK
			} else if strings.HasPrefix(path, views.SSOPath) {
				want = http.StatusNotFound // this console has no single sign-on
			}
			stranger.Do(method, path, nil).Want(want)
		})
		stranger.Get("/no-such-page").Want(http.StatusUnauthorized)
		if _, status := rig.DialLive(t, stranger, ""); status != http.StatusUnauthorized {
			t.Errorf("a stranger's websocket got status %d", status)
		}
	}
	c.Get("/no-such-page").Want(http.StatusNotFound, `"error"`)
}

func TestOtherOriginsAreRefused(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	foreign := c.With("Origin", "http://127.0.0.1:1")
	eachRoute(t, func(method, path string) {
		if method == http.MethodPost {
			foreign.Post(path, nil).Want(http.StatusForbidden)
			c.With("Sec-Fetch-Site", "same-site").Post(path, nil).Want(http.StatusForbidden)
		}
	})
	if _, status := rig.DialLive(t, foreign, ""); status != http.StatusForbidden {
		t.Errorf("another origin's websocket got status %d", status)
	}
	if _, status := rig.DialLive(t, c.With("Origin", c.URL), ""); status != http.StatusSwitchingProtocols {
		t.Errorf("the console's own websocket got status %d", status)
	}
}

func TestSigningInAndOut(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	stranger := c.With("Authorization", "").Pages()
	signIn := func(next string) (*rig.Client, string) {
		answer := stranger.Post("/sign-in", url.Values{"key": {rig.Token}, "next": {next}}).Want(http.StatusSeeOther)
		cookie, err := http.ParseSetCookie(answer.Header.Get("Set-Cookie"))
		if err != nil || !cookie.HttpOnly {
			t.Fatalf("cookie %v: %v", cookie, err)
		}
		return stranger.With("Cookie", cookie.Name+"="+cookie.Value), answer.Header.Get("Location")
	}
	for next, want := range map[string]string{"/jobs?before=3": "/jobs?before=3", "//example.com": "/", `/\example.com`: "/", "/\t/example.com": "/", "https://example.com": "/"} {
		if _, got := signIn(next); got != want {
			t.Errorf("signing in with next=%q leads to %q, want %q", next, got, want)
		}
	}

	browser, _ := signIn("")
	browser.Get("/nodes").Want(http.StatusOK, "worker-1")
	browser.Post("/sign-out", nil).Want(http.StatusSeeOther)
	browser.Get("/nodes").Want(http.StatusUnauthorized)

	browser, _ = signIn("")
	c.Coordinator.Exec("UPDATE shardhelm.secrets SET expires_at = now()")
	browser.Get("/nodes").Want(http.StatusUnauthorized)
}

func TestBadRequestsGetClearAnswers(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	form := c.With("Content-Type", "application/x-www-form-urlencoded")
	large := bytes.Repeat([]byte("x"), 1<<20+1)

	form.Do(http.MethodPost, "/nodes", bytes.NewReader(large)).Want(http.StatusRequestEntityTooLarge, "1 MB")
	form.Do(http.MethodPost, "/nodes", io.MultiReader(bytes.NewReader(large))).Want(http.StatusRequestEntityTooLarge) // of unknown length
	form.Do(http.MethodPost, "/nodes", strings.NewReader("url="+rig.Password+"%zz")).Want(http.StatusBadRequest, "malformed")
	c.With("Content-Type", "application/json").Do(http.MethodPost, "/nodes", strings.NewReader("{}")).Want(http.StatusUnsupportedMediaType)
	c.Upload("/nodes", url.Values{"name": {"worker-1"}}, "ignored", nil).Refused("name_taken")

	for _, path := range []string{"/jobs?before=x", "/jobs/1?wait=30", "/jobs/1?wait=-1s", "/tables?page=0", "/tables?search=%00", "/tables?search=%ff"} {
		c.Get(path).Refused("bad_field")
	}
	for _, path := range []string{"/jobs/9", "/jobs/x", "/jobs/99999999999999999999", "/live?job=9", "/tables/nothing", "/tables/a.b.c", "/tables/%00", "/tables/shardhelm.workers"} {
		c.Get(path).Want(http.StatusNotFound)
	}
	for _, path := range []string{"/jobs/9/cancel", "/jobs/1/explode", "/nodes/nobody/remove", "/nodes/nobody/routing", "/demo/load"} {
		c.Post(path, nil).Want(http.StatusNotFound)
	}
	c.Post("/jobs/1/cancel", nil).Refused("job_state")
}
