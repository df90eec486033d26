package auth

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/queries"
)

// Identity is a user for whom the provider of single sign-on has vouched.
type Identity struct {
	// Subject identifies the user for good, among all providers.
	Subject string
	// Name is the name for the account, if the user has none yet.
	Name string
	// Role is empty if none of the user's groups gives one.
	Role Role
}

// DeniedError says why single sign-on has not let someone in.
type DeniedError struct{ Reason string }

func (e *DeniedError) Error() string { return e.Reason }

// Deniedf returns a *DeniedError.
func Deniedf(format string, args ...any) error { return &DeniedError{fmt.Sprintf(format, args...)} }

// SignInByIdentity makes or updates the identity's account, and returns a browser's secret. If the identity has no role, its
// account is removed, which ends its sign-ins and tokens.
func (s *Service) SignInByIdentity(ctx context.Context, identity Identity) (secret string, err error) {
	ctx = WithUser(ctx, User{Name: "single sign-on"})
	err = s.transact(ctx, func(q *queries.Queries) error {
		name, err := storeIdentity(ctx, q, identity)
		if err == nil && identity.Role != "" {
			secret, _, err = s.issue(ctx, q, grant{kind: browserKind, account: name, ceiling: Admin, lifetime: SignInLifetime})
		}
		return err
	})
	if err == nil && identity.Role == "" {
		err = Deniedf("None of your groups gives you a role in this console. Ask its admin.")
	}
	return secret, err
}

func storeIdentity(ctx context.Context, q *queries.Queries, identity Identity) (name string, err error) {
	account, err := q.LockAccountOfSubject(ctx, identity.Subject)
	switch {
	case pgerr.IsNoRows(err) && identity.Role == "":
		return "", nil
	case pgerr.IsNoRows(err):
		return addIdentity(ctx, q, identity)
	case err != nil || Role(account.Role) == identity.Role:
		return account.Name, err
	case identity.Role == "":
		if _, err := q.DeleteAccount(ctx, account.Name); err != nil {
			return "", err
		}
		return "", record(ctx, q, audit.Account, "Removed the account %s, since its groups no longer give it a role.", account.Name)
	}
	if _, err := q.SetAccountRole(ctx, queries.SetAccountRoleParams{Name: account.Name, Role: string(identity.Role)}); err != nil {
		return "", err
	}
	return account.Name, record(ctx, q, audit.Account, "Gave %s the role %s, which its groups now give.", account.Name, identity.Role)
}

// addIdentity never takes over an account that has the same name: at many providers, users can choose their own.
func addIdentity(ctx context.Context, q *queries.Queries, identity Identity) (string, error) {
	name, err := normalizeName(identity.Name)
	if err != nil {
		return "", Deniedf("The provider calls you %q, which cannot be an account's name. %s", identity.Name, err)
	}
	added, err := q.InsertAccountOfSubject(ctx, queries.InsertAccountOfSubjectParams{Name: name, Role: string(identity.Role), Subject: identity.Subject})
	if err != nil {
		return "", err
	}
	if added == 0 {
		return "", Deniedf("Another account is named %s already. An admin must remove it before you can sign in this way.", name)
	}
	return name, record(ctx, q, audit.Account, "Added the account %s, with the role %s.", name, identity.Role)
}
