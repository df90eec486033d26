package handlers

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/app/sso"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

// ssoTimeout is how long a user may spend at the provider.
const ssoTimeout = 10 * time.Minute

// maxNextBytes keeps the cookie within the 4 kB that a browser stores.
const maxNextBytes = 2000

var errNoSSO = &statusError{http.StatusNotFound, "This console has no single sign-on."}

// pendingSignIn is what a browser keeps in a cookie while its user is at the provider.
type pendingSignIn struct {
	sso.Attempt
	Next []byte `json:"next"`
}

// BeginSSO sends the browser to the provider.
func (c *Console) BeginSSO(w http.ResponseWriter, r *http.Request) error {
	if c.SSO == nil {
		return errNoSSO
	}
	next := r.URL.Query().Get("next")
	address, attempt, err := c.SSO.Begin(r.Context(), c.callbackURL(r))
	if err != nil {
		return c.ssoRefused(w, r, next, err)
	}
	pending := pendingSignIn{Attempt: attempt}
	if len(next) <= maxNextBytes {
		pending.Next = []byte(next)
	}
	encoded, err := json.Marshal(pending)
	if err != nil {
		return err
	}
	c.setCookie(w, r, ssoCookie, base64.RawURLEncoding.EncodeToString(encoded), ssoTimeout)
	http.Redirect(w, r, address, http.StatusSeeOther) //nolint:gosec // the provider that the operator has named
	return nil
}

// FinishSSO signs in the user whom the provider has sent back.
func (c *Console) FinishSSO(w http.ResponseWriter, r *http.Request) error {
	if c.SSO == nil {
		return errNoSSO
	}
	// A cookie that is missing or damaged leaves the state empty, which no answer matches.
	var pending pendingSignIn
	encoded, _ := base64.RawURLEncoding.DecodeString(c.cookie(r, ssoCookie))
	_ = json.Unmarshal(encoded, &pending)

	identity, err := c.SSO.Finish(r.Context(), c.callbackURL(r), pending.Attempt, r.URL.Query())
	var secret string
	if err == nil {
		secret, err = c.Auth.SignInByIdentity(r.Context(), identity)
	}
	if err != nil {
		return c.ssoRefused(w, r, string(pending.Next), err)
	}
	c.setCookie(w, r, signInCookie, secret, auth.SignInLifetime)
	c.setCookie(w, r, ssoCookie, "", 0)
	return redirect(w, r, localPath(string(pending.Next), "/"))
}

// callbackURL may rely on the header Host, since a provider sends browsers only to the addresses that are registered with it.
func (c *Console) callbackURL(r *http.Request) string {
	const path = views.SSOPath + "/callback"
	switch {
	case c.PublicURL != "":
		return c.PublicURL + path
	case c.isSecure(r):
		return "https://" + r.Host + path
	}
	return "http://" + r.Host + path
}

// ssoRefused shows the sign-in form with the reason, so that a local account is still a way in.
func (c *Console) ssoRefused(w http.ResponseWriter, r *http.Request, next string, err error) error {
	status, problem := http.StatusUnauthorized, verdict.Problemf("single_sign_on", "%s", err)
	if errors.Is(err, sso.ErrProvider) {
		status, problem.Message = http.StatusBadGateway, "The provider of single sign-on cannot be used just now. The console's log says why."
	} else if _, denied := errors.AsType[*auth.DeniedError](err); !denied {
		return err
	}
	c.Log.Warn("single sign-on refused", "from", r.RemoteAddr, "error", err)
	return c.sendSignIn(w, r, status, views.Form{Values: url.Values{"next": {next}}, Problems: []verdict.Problem{problem}})
}
