package web

import (
	"testing"

	"github.com/shardhelm/shardhelm/handlers"
)

func TestThePageNearestToAPost(t *testing.T) {
	routes := Routes(&handlers.Console{})
	for address, want := range map[string]string{
		"/changes/plan": "/changes/new", "/changes": "/changes/new", "/plans/5/run": "/plans/5", "/jobs/5/cancel": "/jobs/5",
		"/tables/a%2Fb/drop-old/plan": "/tables/a%2Fb", "/nodes/w/remove": "/nodes/w", "/drift/repairs": "/drift", "/tokens": "/",
	} {
		if got := nearestPage(routes, address); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}
