package handlers

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// cookieKind is the start of a cookie's name.
type cookieKind string

const (
	signInCookie   cookieKind = "shardhelm_"
	newTokenCookie cookieKind = "shardhelm_new_token_"
	ssoCookie      cookieKind = "shardhelm_sso_"
)

// cookieName differs between clusters, since a browser sends a host's cookies to all its ports.
func (c *Console) cookieName(kind cookieKind) string { return string(kind) + c.Cluster.ID }

// cookie returns "" for one that the request lacks.
func (c *Console) cookie(r *http.Request, kind cookieKind) string {
	cookie, err := r.Cookie(c.cookieName(kind))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie deletes the cookie if its lifetime is 0.
func (c *Console) setCookie(w http.ResponseWriter, r *http.Request, kind cookieKind, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // Secure would lock out a console on plain loopback
		Name: c.cookieName(kind), Value: value, Path: "/", MaxAge: cmp.Or(int(lifetime.Seconds()), -1), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: c.isSecure(r),
	})
}

// isSecure reports whether the browser reaches the console by HTTPS.
func (c *Console) isSecure(r *http.Request) bool {
	return r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(c.PublicURL, "https:")
}
