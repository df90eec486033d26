package rig

import (
	"net/http"
	"net/url"

	"github.com/shardhelm/shardhelm/internal/app/auth"
)

// Anonymous returns a client with neither a token nor a sign-in.
func (c *Client) Anonymous() *Client { return c.With("Authorization", "").With("Cookie", "") }

// TrySignIn sends a name and a password.
func (c *Client) TrySignIn(name, password string) Response {
	c.t.Helper()
	return c.Anonymous().Post("/sign-in", url.Values{"name": {name}, "password": {password}})
}

// SignedInBy returns a client with the cookie that an answer set.
func (c *Client) SignedInBy(answer Response) *Client {
	c.t.Helper()
	cookie, err := http.ParseSetCookie(answer.Want(http.StatusSeeOther).Header.Get("Set-Cookie"))
	if err != nil {
		c.t.Fatal(err)
	}
	return c.Anonymous().With("Cookie", cookie.Name+"="+cookie.Value)
}

// Admin returns a client that has followed the link which the console printed.
func (c *Console) Admin() *Client {
	c.t.Helper()
	return c.SignedInBy(c.Anonymous().Get(c.Command.Expect(`/sign-in\?key=\S+`)))
}

// NewAccount has an admin add an account with Password, and returns a client that is signed in to it.
func (c *Client) NewAccount(name string, role auth.Role) *Client {
	c.t.Helper()
	c.Post("/accounts", url.Values{"name": {name}, "role": {string(role)}, "password": {Password}}).Want(http.StatusOK)
	return c.SignedInBy(c.TrySignIn(name, Password))
}

// NewToken has a signed-in client make a token, and returns a client that sends it, and its number.
func (c *Client) NewToken(role auth.Role) (*Client, int64) {
	c.t.Helper()
	token := Decode[auth.NewToken](c.Post("/tokens", url.Values{"label": {"<b>script</b>"}, "role": {string(role)}}).Want(http.StatusOK))
	return c.Anonymous().With("Authorization", "Bearer "+token.Secret), token.ID
}
