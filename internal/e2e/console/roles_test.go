package console

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/handlers"
	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/web"
)

func TestRoutesKeepToTheirRoles(t *testing.T) {
	t.Parallel()
	ownAccount := []string{"/sign-out", "/account/password", "/tokens", "/tokens/{id}/revoke"}
	for _, route := range web.PrivateRoutes(&handlers.Console{}) {
		want := auth.Viewer
		switch {
		case strings.HasPrefix(route.Pattern, "/accounts"):
			want = auth.Admin
		case slices.Contains(ownAccount, route.Pattern):
		case route.Method != http.MethodGet, strings.HasSuffix(route.Pattern, "/new"), strings.HasSuffix(route.Pattern, "/edit"):
			want = auth.Operator
		}
		if route.Role != want {
			t.Errorf("%s %s needs the role %q, want %s", route.Method, route.Pattern, route.Role, want)
		}
	}
}

func TestEveryRouteAgainstEveryRole(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	type user struct {
		*rig.Client
		role auth.Role
	}
	admin := c.Admin()
	users := []user{{c.Client, auth.Operator}}
	for _, role := range auth.Roles {
		token, _ := admin.NewToken(role)
		users = append(users, user{token, role}, user{admin.NewAccount("a-"+string(role), role), role})
	}
	parameter := regexp.MustCompile(`\{.*?\}`)
	for _, route := range slices.Backward(web.PrivateRoutes(&handlers.Console{})) { // which signs out last
		for _, user := range users {
			answer := user.Do(route.Method, parameter.ReplaceAllString(route.Pattern, "999"), nil)
			forbidden := answer.Status == http.StatusForbidden
			if forbidden == user.role.Includes(route.Role) || answer.Status == http.StatusUnauthorized || answer.Status >= http.StatusInternalServerError {
				t.Errorf("%s %s as %s: status %d\n%s", route.Method, route.Pattern, user.role, answer.Status, answer.Body)
			}
		}
	}
}

func TestViewersAreOfferedOnlyWhatTheyMayUse(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	admin := c.Admin()
	viewer, operator := admin.NewAccount("vi", auth.Viewer), admin.NewAccount("op", auth.Operator)
	links := regexp.MustCompile(`<a [^>]*href="(/[^"#]*)`)
	posts := regexp.MustCompile(`<form [^>]*method="post"[^>]*>`)
	crawl := func() []string {
		paths := []string{"/"}
		for i := 0; i < len(paths); i++ {
			page := viewer.Pages().Get(paths[i]).Want(http.StatusOK).Body
			for _, link := range links.FindAllStringSubmatch(page, -1) {
				if path := html.UnescapeString(link[1]); !slices.Contains(paths, path) {
					paths = append(paths, path)
				}
			}
			for _, form := range posts.FindAllString(page, -1) {
				if paths[i] != "/account" && !strings.Contains(form, `"/sign-out"`) {
					t.Errorf("%s shows a viewer %s", paths[i], form)
				}
			}
		}
		return paths
	}
	crawl()

	c.Owner.Exec(rig.SmallTable + "; CREATE TABLE u (k bigint PRIMARY KEY); CREATE TABLE plain (k bigint)")
	if by := operator.Distribute("t", "k", 2).CreatedBy; by != "op" {
		t.Errorf("the job was started by %q, want the account's name", by)
	}
	id := operator.Post("/distributions", url.Values{"table": {"u"}, "key": {"k"}, "shards": {"2"}, "cutover": {"manual"}, "accept": {"all"}}).Started()
	c.Await(id, jobs.Waiting)
	for _, sql := range []string{"ALTER TABLE t DROP v", "ALTER TABLE t ADD UNIQUE (v)"} {
		operator.Save("/changes/plan", "sql", sql)
	}
	operator.Save("/distributions/plan", "table", "plain", "key", "k")
	if paths := crawl(); !slices.Contains(paths, "/plans/3") || !slices.Contains(paths, "/tables/public.t") || !slices.Contains(paths, fmt.Sprint("/jobs/", id)) {
		t.Errorf("a viewer reaches only %q", paths)
	}

	// The operator's socket stays open, and its view must not be the viewer's.
	for _, user := range []*rig.Client{operator, viewer} {
		socket, _ := rig.DialLive(t, user, fmt.Sprint("?job=", id))
		_, view, err := socket.ReadMessage()
		if offered := strings.Contains(string(view), "/cutover"); err != nil || offered != (user == operator) {
			t.Errorf("the operator's socket: %t, offers the cutover: %t (%v)", user == operator, offered, err)
		}
	}
	c.Ask(id, jobs.Cancel)
	c.Await(id, jobs.Canceled)
}
