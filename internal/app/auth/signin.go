package auth

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/queries"
)

// SignInLifetime is how long a browser stays signed in.
const SignInLifetime = 12 * time.Hour

// A name may be tried with maxAttempts passwords in one attemptWindow, on all consoles together.
const (
	maxAttempts   = 10
	attemptWindow = 15 * time.Minute
)

// LockedError says that a name has been tried with too many wrong passwords.
type LockedError struct{ Left time.Duration }

func (e *LockedError) Error() string {
	return fmt.Sprintf("Too many wrong passwords for this name. Try again in %.0f min.", math.Ceil(e.Left.Minutes()))
}

// BySignIn returns the user of a browser's secret.
func (s *Service) BySignIn(ctx context.Context, secret string) (User, error) {
	return s.find(ctx, browserKind, secret)
}

// SignIn trades a name and its password for a browser's secret.
func (s *Service) SignIn(ctx context.Context, name, password string) (secret string, err error) {
	name = strings.ToLower(name)
	checked, err := s.tryPassword(ctx, name, password)
	if err != nil {
		return "", err
	}
	err = s.transact(ctx, func(q *queries.Queries) error {
		// A change of password ends every sign-in, so it must not miss one that is under way.
		current, err := storedPassword(ctx, q, name)
		if err != nil {
			return err
		}
		if current != checked {
			return ErrUnknown
		}
		secret, _, err = s.issue(ctx, q, grant{kind: browserKind, account: name, ceiling: Admin, lifetime: SignInLifetime})
		return err
	})
	return secret, err
}

// SignInByKey trades the console's own token, or a link's key, for a browser's secret.
func (s *Service) SignInByKey(ctx context.Context, key string) (string, error) {
	g := grant{kind: browserKind, ceiling: Operator, lifetime: SignInLifetime}
	if !s.isOwnToken(key) {
		user, err := s.find(ctx, linkKind, key)
		if err != nil {
			return "", err
		}
		g.account, g.ceiling = user.Name, Admin
	}
	secret, _, err := s.issue(ctx, s.cluster.Queries, g)
	return secret, err
}

// SignOut ends the sign-in by which a user came, if any.
func (s *Service) SignOut(ctx context.Context, user User) error {
	return s.cluster.Queries.DeleteSignIn(ctx, user.secret)
}

// tryPassword returns the stored hash that a password matches. It counts the
// attempt first, so that guesses made at once cannot pass the limit.
func (s *Service) tryPassword(ctx context.Context, name, password string) (string, error) {
	q := s.cluster.Queries
	if err := q.DeleteExpiredAttempts(ctx); err != nil {
		return "", err
	}
	attempts, err := q.CountAttempt(ctx, queries.CountAttemptParams{NameHash: hash(name), Seconds: attemptWindow.Seconds()})
	if err != nil {
		return "", err
	}
	if attempts.Count > maxAttempts {
		return "", &LockedError{Left: time.Duration(attempts.SecondsLeft * float64(time.Second))}
	}
	stored, err := storedPassword(ctx, q, name)
	if err != nil {
		return "", err
	}
	right, err := matches(ctx, password, stored)
	if err != nil {
		return "", err
	}
	if !right {
		return "", ErrUnknown
	}
	return stored, q.DeleteAttempts(ctx, hash(name))
}

// storedPassword returns "" if there is no such account, as for one without a password.
func storedPassword(ctx context.Context, q *queries.Queries, name string) (string, error) {
	if !validName.MatchString(name) {
		return "", nil
	}
	stored, err := q.LockPassword(ctx, name)
	if pgerr.IsNoRows(err) {
		return "", nil
	}
	return stored, err
}
