package web

import (
	"net/http"
	"path"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/shardhelm/shardhelm/handlers"
)

// wrongMethod sends a browser that opens the address of a post, say from its history, to the nearest page. Anything else is refused.
func wrongMethod(mux chi.Routes) handlers.Handler {
	refuse := handlers.Status(http.StatusMethodNotAllowed, "This address does not take that method.")
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.Method != http.MethodGet || !strings.Contains(r.Header.Get("Accept"), "text/html") {
			return refuse(w, r)
		}
		http.Redirect(w, r, nearestPage(mux, r.URL.EscapedPath()), http.StatusSeeOther) //nolint:gosec // a path that one of our routes matches
		return nil
	}
}

func nearestPage(mux chi.Routes, address string) string {
	for parent := address; parent != "/"; parent = path.Dir(parent) {
		if mux.Find(chi.NewRouteContext(), http.MethodGet, parent+"/new") == parent+"/new" {
			return parent + "/new"
		}
		if mux.Match(chi.NewRouteContext(), http.MethodGet, parent) {
			return parent
		}
	}
	return "/"
}
