// Package auth decides who is making a request: by a token, a sign-in link or a browser's sign-in.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/queries"
)

// SignInLifetime is how long a browser stays signed in.
const SignInLifetime = 12 * time.Hour

// ErrUnknown is the one answer to a secret that is missing, wrong or expired.
var ErrUnknown = errors.New("not signed in")

// User is who makes a request.
type User struct{ Name string }

// operator is the user behind the token and the sign-in links.
var operator = User{Name: "operator"}

// kind is what a stored secret is good for.
type kind string

const (
	linkKind    kind = "link"
	browserKind kind = "browser"
)

// Service checks and issues secrets. It stores only their hashes.
type Service struct {
	queries   *queries.Queries
	tokenHash []byte // nil if there is no token
}

// New returns a service that also accepts the given token, unless it is empty.
func New(q *queries.Queries, token string) *Service {
	s := &Service{queries: q}
	if token != "" {
		s.tokenHash = hash(token)
	}
	return s
}

// ByToken returns the user of a script's token.
func (s *Service) ByToken(token string) (User, error) {
	if subtle.ConstantTimeCompare(hash(token), s.tokenHash) != 1 {
		return User{}, ErrUnknown
	}
	return operator, nil
}

// BySignIn returns the user of a browser's sign-in.
func (s *Service) BySignIn(ctx context.Context, secret string) (User, error) {
	return s.find(ctx, browserKind, secret)
}

// NewLink returns the key of a sign-in link.
func (s *Service) NewLink(ctx context.Context, lifetime time.Duration) (string, error) {
	return s.issue(ctx, linkKind, operator, lifetime)
}

// SignIn trades the token, or a link's key, for a browser's secret.
func (s *Service) SignIn(ctx context.Context, key string) (string, error) {
	user, err := s.ByToken(key)
	if err != nil {
		if user, err = s.find(ctx, linkKind, key); err != nil {
			return "", err
		}
	}
	return s.issue(ctx, browserKind, user, SignInLifetime)
}

// SignOut ends a browser's sign-in.
func (s *Service) SignOut(ctx context.Context, secret string) error {
	return s.queries.DeleteSignIn(ctx, hash(secret))
}

func (s *Service) issue(ctx context.Context, k kind, user User, lifetime time.Duration) (string, error) {
	secret := rand.Text()
	return secret, s.queries.InsertSignIn(ctx, queries.InsertSignInParams{
		SecretHash: hash(secret), Kind: string(k), Name: user.Name, Seconds: lifetime.Seconds(),
	})
}

func (s *Service) find(ctx context.Context, k kind, secret string) (User, error) {
	name, err := s.queries.FindSignIn(ctx, queries.FindSignInParams{SecretHash: hash(secret), Kind: string(k)})
	if cluster.NoRows(err) {
		return User{}, ErrUnknown
	}
	return User{Name: name}, err
}

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

type userKey struct{}

// WithUser returns a context that carries a request's user.
func WithUser(ctx context.Context, user User) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

// UserOf returns a request's user, who has no name before signing in.
func UserOf(ctx context.Context) User {
	user, _ := ctx.Value(userKey{}).(User)
	return user
}
