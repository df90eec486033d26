package handlers

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/shardhelm/shardhelm/internal/auth"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

// SignedIn lets only a request with a token or a sign-in through.
func (c *Console) SignedIn(next Handler) Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		user, err := c.identify(r)
		switch {
		case err == nil:
			return next(w, r.WithContext(auth.WithUser(r.Context(), user)))
		case !errors.Is(err, auth.ErrUnknown):
			return err
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="shardhelm"`)
		if wantsJSON(r) {
			return &statusError{http.StatusUnauthorized, "Not signed in. Send the header Authorization: Bearer TOKEN."}
		}
		// The form takes the page's place, and leads back to it.
		values := url.Values{}
		if r.Method == http.MethodGet {
			values.Set("next", r.URL.RequestURI())
		}
		return sendPage(w, r, http.StatusUnauthorized, views.SignIn(views.Form{Values: values}))
	}
}

func (c *Console) identify(r *http.Request) (auth.User, error) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return c.Auth.ByToken(strings.TrimSpace(token))
	}
	cookie, err := r.Cookie(c.cookieName())
	if err != nil {
		return auth.User{}, auth.ErrUnknown
	}
	return c.Auth.BySignIn(r.Context(), cookie.Value)
}

// SignInPage follows a sign-in link, or shows the form.
func (c *Console) SignInPage(w http.ResponseWriter, r *http.Request) error {
	if r.URL.Query().Has("key") {
		return c.SignIn(w, r)
	}
	return sendPage(w, r, http.StatusOK, views.SignIn(views.Form{}))
}

// SignIn trades a token or a link's key for a cookie.
func (c *Console) SignIn(w http.ResponseWriter, r *http.Request) error {
	f, err := readForm(r)
	if err != nil {
		return err
	}
	secret, err := c.Auth.SignIn(r.Context(), f.text("key"))
	if errors.Is(err, auth.ErrUnknown) {
		problem := verdict.Problemf("unknown_key", "This token or link is wrong, or has expired.").At("key")
		if wantsJSON(r) {
			return &statusError{http.StatusUnauthorized, problem.Message}
		}
		return sendPage(w, r, http.StatusUnauthorized, views.SignIn(views.Form{Values: f.values, Problems: []verdict.Problem{problem}}))
	}
	if err != nil {
		return err
	}
	c.setCookie(w, r, secret, int(auth.SignInLifetime.Seconds()))
	return redirect(w, r, localPath(f.text("next")))
}

// SignOut ends the browser's sign-in.
func (c *Console) SignOut(w http.ResponseWriter, r *http.Request) error {
	if cookie, err := r.Cookie(c.cookieName()); err == nil {
		if err := c.Auth.SignOut(r.Context(), cookie.Value); err != nil {
			return err
		}
	}
	c.setCookie(w, r, "", -1)
	return redirect(w, r, "/sign-in")
}

// cookieName differs between clusters, since a browser sends a host's cookies to all its ports.
func (c *Console) cookieName() string { return "shardhelm_" + c.Cluster.ID }

func (c *Console) setCookie(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{ //nolint:gosec // Secure would lock out a console on plain loopback
		Name: c.cookieName(), Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

// localPath keeps a sign-in from leading to another site.
func localPath(next string) string {
	if _, err := url.Parse(next); err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
		return "/"
	}
	return next
}
