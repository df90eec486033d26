package web

import (
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/shardhelm/shardhelm/handlers"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// routeEscaped makes every path parameter reach its handler escaped. By default chi unescapes some and not others, and a
// table's name may hold both "/" and "%".
func routeEscaped(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		chi.RouteContext(r.Context()).RoutePath = r.URL.EscapedPath()
		next.ServeHTTP(w, r)
	})
}

// logRequests leaves out the query string, which may hold a sign-in key.
func logRequests(log *slog.Logger) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			start, recorded := time.Now(), middleware.NewWrapResponseWriter(w, r.ProtoMajor)
			next.ServeHTTP(recorded, r)
			level := slog.LevelDebug
			if r.Method == http.MethodPost {
				level = slog.LevelInfo
			}
			log.Log(r.Context(), level, "request", "method", r.Method, "path", r.URL.Path, "status", recorded.Status(), "took", time.Since(start))
		})
	}
}

func secureHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// restoreHost undoes a proxy's change of the header Host, with which a request's origin is compared.
func restoreHost(publicURL string) func(http.Handler) http.Handler {
	_, host, named := strings.Cut(publicURL, "://")
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if named && r.Header.Get("Origin") == publicURL {
				r = r.Clone(r.Context())
				r.Host = host
			}
			next.ServeHTTP(w, r)
		})
	}
}

// sameOrigin refuses posts from other sites. The hub does the same for websockets.
func sameOrigin(c *handlers.Console) func(http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(c.Handle(handlers.Status(http.StatusForbidden, "The request came from another site, and was refused.")))
	return protection.Handler
}

// limitBody refuses a body that announces too many bytes without reading it, and any other once it has too many.
func limitBody(limit int64, next handlers.Handler) handlers.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.ContentLength > limit {
			return &http.MaxBytesError{Limit: limit}
		}
		r.Body = http.MaxBytesReader(w, r.Body, limit)
		return next(w, r)
	}
}
