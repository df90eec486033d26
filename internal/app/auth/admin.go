package auth

import (
	"context"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/queries"
)

// FirstAdmin names the account that a console makes for itself.
const FirstAdmin = "admin"

// HasAdmin says whether any admin can sign in by password.
func (s *Service) HasAdmin(ctx context.Context) (bool, error) {
	accounts, err := s.Accounts(ctx)
	return slices.ContainsFunc(accounts, func(a Account) bool { return a.Role == Admin && a.HasPassword }), err
}

// EnsureAdmin returns the oldest admin, after making FirstAdmin, without a password, if there is none.
func (s *Service) EnsureAdmin(ctx context.Context) (string, error) {
	admins, err := s.cluster.Queries.LockAdmins(ctx)
	if err != nil {
		return "", err
	}
	if len(admins) > 0 {
		return admins[0], nil
	}
	return s.ResetAdmin(ctx, FirstAdmin, "")
}

// ResetAdmin makes an admin, of a new account or an old one, and returns its name as
// stored. Its sign-ins end. With an empty password, only a link can sign it in.
func (s *Service) ResetAdmin(ctx context.Context, name, password string) (string, error) {
	name, err := normalizeName(name)
	var hashed string
	if err == nil && password != "" {
		hashed, err = hashPassword(ctx, password)
	}
	if err != nil {
		return "", err
	}
	return name, s.transact(ctx, func(q *queries.Queries) error {
		if err := q.UpsertAdmin(ctx, name); err != nil {
			return err
		}
		if err := storePassword(ctx, q, User{}, name, hashed); err != nil {
			return err
		}
		return record(ctx, q, audit.Account, "Made %s an admin, and reset its password.", name)
	})
}

// NewLink returns the key of a link that signs in to an account until it expires or a password is set.
func (s *Service) NewLink(ctx context.Context, name string, lifetime time.Duration) (string, error) {
	key, _, err := s.issue(ctx, s.cluster.Queries, grant{kind: linkKind, account: name, ceiling: Admin, lifetime: lifetime})
	return key, err
}
