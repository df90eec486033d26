package handlers

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

const maxTokenDays = 3650

// tokenRef is the answer to a request that revoked a token.
type tokenRef struct {
	ID int64 `json:"id"`
}

// Profile shows users their own account.
func (c *Console) Profile(w http.ResponseWriter, r *http.Request) error {
	view, err := c.profileView(r)
	if err != nil {
		return err
	}
	view.PasswordChanged = r.URL.Query().Has("changed")
	if secret := c.cookie(r, newTokenCookie); secret != "" && r.Method == http.MethodGet && !wantsJSON(r) {
		c.setCookie(w, r, newTokenCookie, "", 0)
		if owner, err := c.Auth.ByToken(r.Context(), secret); err == nil && owner.Name == view.Name {
			view.NewToken = secret
		}
	}
	return answer(w, r, view, views.Profile(view, prefilled(r)))
}

func (c *Console) profileView(r *http.Request) (view views.ProfileView, err error) {
	view.User = auth.UserOf(r.Context())
	view.Tokens, err = c.Auth.TokensOf(r.Context(), view.Name)
	return view, err
}

// ChangePassword sets the user's own password.
func (c *Console) ChangePassword(w http.ResponseWriter, r *http.Request, f *Form) error {
	user := auth.UserOf(r.Context())
	if err := c.Auth.ChangePassword(r.Context(), user, f.raw("current"), f.raw("password")); err != nil {
		return c.profileRefused(w, r, err, f)
	}
	return done(w, r, accountRef{Name: user.Name}, views.ProfilePath+"?changed")
}

// AddToken answers with a new token's secret, which is never shown again.
func (c *Console) AddToken(w http.ResponseWriter, r *http.Request, f *Form) error {
	label, role, days := f.text("label"), auth.Role(f.text("role")), f.integer("days", 0, 1, maxTokenDays)
	var token auth.NewToken
	err := f.err()
	if err == nil {
		token, err = c.Auth.AddToken(r.Context(), auth.UserOf(r.Context()), label, role, time.Duration(days)*24*time.Hour)
	}
	if err != nil {
		return c.profileRefused(w, r, err, f)
	}
	// The secret reaches the next page in a cookie, since an address would stay in the browser's history.
	if !wantsJSON(r) {
		c.setCookie(w, r, newTokenCookie, token.Secret, time.Minute)
	}
	return done(w, r, token, views.ProfilePath)
}

// RevokeToken ends a token.
func (c *Console) RevokeToken(w http.ResponseWriter, r *http.Request) error {
	id, err := strconv.ParseInt(pathValue(r, "id"), 10, 64)
	if err != nil {
		return fmt.Errorf("token: %w", verdict.ErrNotFound) // not quoted: it may be the secret, given by mistake
	}
	if err := c.Auth.RevokeToken(r.Context(), auth.UserOf(r.Context()), id); err != nil {
		return err
	}
	return done(w, r, tokenRef{ID: id}, localPath(r.FormValue("next"), views.ProfilePath))
}

func (c *Console) profileRefused(w http.ResponseWriter, r *http.Request, refusal error, f *Form) error {
	view, err := c.profileView(r)
	if err != nil {
		return err
	}
	return refused(w, r, refusal, f, func(typed views.Form) templ.Component { return views.Profile(view, typed) })
}
