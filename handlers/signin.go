package handlers

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

// Require returns a handler that calls next only if the request's token or sign-in has at least the given role.
func (c *Console) Require(role auth.Role, next Handler) Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		user, err := c.identify(r)
		switch {
		case err == nil:
			// The failure is answered here, so that its page knows the user.
			c.Handle(c.permit(role, next))(w, r.WithContext(auth.WithUser(r.Context(), user)))
			return nil
		case !errors.Is(err, auth.ErrUnknown):
			return err
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="shardhelm"`)
		if wantsJSON(r) {
			return &statusError{http.StatusUnauthorized, "Not signed in. Send the header Authorization: Bearer TOKEN."}
		}
		// The sign-in form is shown instead of the requested page, and redirects to that page afterwards.
		return c.sendSignIn(w, r, http.StatusUnauthorized, views.Form{Values: interrupted(w, r)})
	}
}

func (c *Console) permit(role auth.Role, next Handler) Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		user := auth.UserOf(r.Context())
		if !user.Role.Includes(role) {
			return &statusError{http.StatusForbidden, fmt.Sprintf("This needs the role %s, and yours is %s.", role, user.Role)}
		}
		if r.Method == http.MethodPost {
			c.Log.Info("permitted", "user", user.Name, "path", r.URL.Path)
		}
		return next(w, r)
	}
}

func (c *Console) identify(r *http.Request) (auth.User, error) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return c.Auth.ByToken(r.Context(), strings.TrimSpace(token))
	}
	secret := c.cookie(r, signInCookie)
	if secret == "" {
		return auth.User{}, auth.ErrUnknown
	}
	return c.Auth.BySignIn(r.Context(), secret)
}

func (c *Console) sendSignIn(w http.ResponseWriter, r *http.Request, status int, typed views.Form) error {
	return sendPage(w, r, status, views.SignIn(views.SignInView{Form: typed, SingleSignOn: c.SSO != nil, Posted: r.Method == http.MethodPost}))
}

// SignInPage follows a sign-in link, or shows the form.
func (c *Console) SignInPage(w http.ResponseWriter, r *http.Request) error {
	if r.URL.Query().Get("key") != "" {
		return WithForm(c.SignIn)(w, r)
	}
	return c.sendSignIn(w, r, http.StatusOK, views.Form{})
}

// SignIn trades a name and a password, the console's own token or a link's key for a cookie.
func (c *Console) SignIn(w http.ResponseWriter, r *http.Request, f *Form) error {
	var err error
	var secret string
	wrong := verdict.Problemf("wrong_password", "The name or the password is wrong.").At("password")
	if key := f.text("key"); key != "" {
		wrong = verdict.Problemf("unknown_key", "This token or link is wrong, or has expired.").At("key")
		secret, err = c.Auth.SignInByKey(r.Context(), key)
	} else if name := f.text("name"); name != "" {
		secret, err = c.Auth.SignIn(r.Context(), name, f.raw("password"))
	} else {
		// The user may have signed in in another tab meanwhile, as single sign-on needs in order to keep what was typed.
		secret = c.cookie(r, signInCookie)
		_, err = c.Auth.BySignIn(r.Context(), secret)
	}

	status := http.StatusUnauthorized
	if locked, ok := errors.AsType[*auth.LockedError](err); ok {
		w.Header().Set("Retry-After", strconv.Itoa(int(locked.Left.Seconds())+1))
		status, wrong.Message = http.StatusTooManyRequests, locked.Error()
	} else if err == nil {
		c.setCookie(w, r, signInCookie, secret, auth.SignInLifetime)
		return c.resume(w, r, f, secret)
	} else if !errors.Is(err, auth.ErrUnknown) {
		return err
	}
	// The name stays out of the log, since people type passwords there.
	c.Log.Warn("sign-in refused", "from", r.RemoteAddr, "status", status)
	if wantsJSON(r) {
		return &statusError{status, wrong.Message}
	}
	return c.sendSignIn(w, r, status, views.Form{Values: f.values, Problems: []verdict.Problem{wrong}})
}

// SignOut ends the browser's sign-in.
func (c *Console) SignOut(w http.ResponseWriter, r *http.Request) error {
	if err := c.Auth.SignOut(r.Context(), auth.UserOf(r.Context())); err != nil {
		return err
	}
	c.setCookie(w, r, signInCookie, "", 0)
	return redirect(w, r, "/sign-in")
}

// localPath returns next if it is a path on this site, or else the fallback, so that no form redirects to another site.
func localPath(next, fallback string) string {
	if _, err := url.Parse(next); err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
		return fallback
	}
	return next
}
