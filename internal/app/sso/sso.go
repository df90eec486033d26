// Package sso signs people in through an OpenID Connect provider, by the authorization code flow with PKCE.
package sso

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/shardhelm/shardhelm/internal/app/auth"
)

const providerTimeout = 10 * time.Second

// ErrProvider marks a provider that cannot be reached, or does not describe itself as it should.
var ErrProvider = errors.New("the provider of single sign-on cannot be used")

// Config names a provider, and says which of its users get which role.
type Config struct {
	Issuer, ClientID string
	// ClientSecret is empty for a public client.
	ClientSecret string
	// Scopes are asked for besides "openid".
	Scopes []string
	// GroupsClaim names the claim of the ID token that lists a user's groups.
	GroupsClaim                               string
	AdminGroups, OperatorGroups, ViewerGroups []string
}

// Provider is an OpenID Connect provider. It is first contacted when someone signs in, so that a console starts while it is down.
type Provider struct {
	config     Config
	client     *http.Client
	discovered atomic.Pointer[oidc.Provider]
}

// New returns the provider that a configuration names.
func New(config Config) *Provider {
	return &Provider{config: config, client: &http.Client{Timeout: providerTimeout}}
}

// Attempt holds the secrets that tie the provider's answer to the browser that asked. That browser keeps them meanwhile.
type Attempt struct {
	State    string `json:"state"`
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
}

// Begin returns the address at the provider to which a browser goes. The provider sends it back to the callback.
func (p *Provider) Begin(ctx context.Context, callback string) (string, Attempt, error) {
	provider, err := p.discover(ctx)
	if err != nil {
		return "", Attempt{}, err
	}
	a := Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	return p.oauth(provider, callback).AuthCodeURL(a.State, oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)), a, nil
}

// Finish checks the query with which the provider sent the browser back, and returns who the user is.
func (p *Provider) Finish(ctx context.Context, callback string, a Attempt, answer url.Values) (auth.Identity, error) {
	if !sameSecret(a.State, answer.Get("state")) {
		return auth.Identity{}, auth.Deniedf("This sign-in was not begun in this browser, or took too long: its state is wrong. Try again.")
	}
	if answer.Has("error") {
		return auth.Identity{}, auth.Deniedf("The provider refused the sign-in: %.100s %.300s", answer.Get("error"), answer.Get("error_description"))
	}
	provider, err := p.discover(ctx)
	if err != nil {
		return auth.Identity{}, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	tokens, err := p.oauth(provider, callback).Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(a.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return auth.Identity{}, auth.Deniedf("The provider did not accept the sign-in's code: %s %.100s", refusal.Response.Status, refusal.ErrorCode)
	} else if err != nil {
		return auth.Identity{}, fmt.Errorf("%w: %w", ErrProvider, err)
	}
	raw, _ := tokens.Extra("id_token").(string) // a missing one is refused as malformed
	token, err := provider.Verifier(&oidc.Config{ClientID: p.config.ClientID}).Verify(ctx, raw)
	if err != nil {
		return auth.Identity{}, auth.Deniedf("The provider's ID token is not valid: %s.", err)
	}
	if !sameSecret(a.Nonce, token.Nonce) {
		return auth.Identity{}, auth.Deniedf("The provider's ID token was made for another sign-in: its nonce is wrong.")
	}
	var all claims
	if err := token.Claims(&all); err != nil {
		return auth.Identity{}, auth.Deniedf("The provider's ID token cannot be read: %s.", err)
	}
	return p.config.identify(all)
}

func sameSecret(want, got string) bool {
	return want != "" && subtle.ConstantTimeCompare([]byte(want), []byte(got)) == 1
}

func (p *Provider) discover(ctx context.Context) (*oidc.Provider, error) {
	if provider := p.discovered.Load(); provider != nil {
		return provider, nil
	}
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.config.Issuer)
	if err != nil {
		return nil, fmt.Errorf("%w: %.300s", ErrProvider, err.Error())
	}
	p.discovered.Store(provider)
	return provider, nil
}

func (p *Provider) oauth(provider *oidc.Provider, callback string) *oauth2.Config {
	return &oauth2.Config{
		ClientID: p.config.ClientID, ClientSecret: p.config.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: callback,
		Scopes: append([]string{oidc.ScopeOpenID}, p.config.Scopes...),
	}
}
