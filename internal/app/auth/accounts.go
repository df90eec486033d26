package auth

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Account is one named user.
type Account struct {
	Name        string `json:"name"`
	Role        Role   `json:"role"`
	HasPassword bool   `json:"has_password"`
	// SingleSignOn says that the account and its role come from the provider.
	SingleSignOn bool      `json:"single_sign_on"`
	CreatedAt    time.Time `json:"created_at"`
}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9._@-]{0,62}$`)

var notInName = regexp.MustCompile(`[^a-z0-9._@-]+`)

// NearestName returns a text with "_" for what a name may not have, and cut to a name's length. It may be empty.
func NearestName(text string) string {
	name := strings.TrimLeft(notInName.ReplaceAllString(strings.ToLower(text), "_"), "._@-")
	return name[:min(len(name), 63)]
}

// normalizeName checks a name for a new account, and returns it in the form in which it is stored.
func normalizeName(name string) (string, error) {
	name = strings.ToLower(name)
	switch {
	case !validName.MatchString(name):
		return "", verdict.Problemf("bad_name", `A name has up to 63 letters from a to z, digits and the signs . _ @ -, and starts with no sign.`).At("name").Err()
	case name == ownTokenName:
		return "", verdict.Problemf("name_taken", "The name %s stands for the console's own token.", name).At("name").Err()
	}
	return name, nil
}

// Accounts lists the accounts by name.
func (s *Service) Accounts(ctx context.Context) ([]Account, error) {
	rows, err := s.cluster.Queries.ListAccounts(ctx)
	accounts := make([]Account, len(rows))
	for i, row := range rows {
		accounts[i] = Account{Name: row.Name, Role: Role(row.Role), HasPassword: row.HasPassword, SingleSignOn: row.SingleSignOn, CreatedAt: row.CreatedAt}
	}
	return accounts, err
}

// Account returns one account.
func (s *Service) Account(ctx context.Context, name string) (Account, error) {
	accounts, err := s.Accounts(ctx)
	if err != nil {
		return Account{}, err
	}
	i := slices.IndexFunc(accounts, func(a Account) bool { return a.Name == name })
	if i < 0 {
		return Account{}, noAccount(name)
	}
	return accounts[i], nil
}

// AddAccount makes an account, and returns its name as stored.
func (s *Service) AddAccount(ctx context.Context, name string, role Role, password string) (string, error) {
	name, nameErr := normalizeName(name)
	hashed, passwordErr := hashPassword(ctx, password)
	var v verdict.Verdict
	if err := errors.Join(v.Absorb(nameErr), v.Absorb(role.check()), v.Absorb(passwordErr)); err != nil {
		return "", err
	}
	if err := verdict.Refuse(v.Problems...); err != nil {
		return "", err
	}
	return name, s.transact(ctx, func(q *queries.Queries) error {
		added, err := q.InsertAccount(ctx, queries.InsertAccountParams{Name: name, Role: string(role), PasswordHash: hashed})
		if err != nil {
			return err
		}
		if added == 0 {
			return verdict.Problemf("name_taken", "There is an account named %s already.", name).At("name").Err()
		}
		return record(ctx, q, audit.Account, "Added the account %s, with the role %s.", name, role)
	})
}

// checkLocal refuses a change to what the provider of single sign-on decides.
func (s *Service) checkLocal(ctx context.Context, name string) error {
	account, err := s.Account(ctx, name)
	if err == nil && account.SingleSignOn {
		return verdict.Problemf("single_sign_on", "%s comes from single sign-on. It has no password here, and its groups there give its role.", name).Err()
	}
	return err
}

// SetRole changes an account's role, also for its sign-ins and tokens.
func (s *Service) SetRole(ctx context.Context, name string, role Role) error {
	if err := role.check(); err != nil {
		return err
	}
	if err := s.checkLocal(ctx, name); err != nil {
		return err
	}
	return s.keepingAnAdmin(ctx, name, fmt.Sprintf("Gave %s the role %s.", name, role), func(q *queries.Queries) (int64, error) {
		return q.SetAccountRole(ctx, queries.SetAccountRoleParams{Name: name, Role: string(role)})
	})
}

// RemoveAccount removes an account together with its sign-ins and tokens.
func (s *Service) RemoveAccount(ctx context.Context, name string) error {
	event := fmt.Sprintf("Removed the account %s, with its sign-ins and tokens.", name)
	return s.keepingAnAdmin(ctx, name, event, func(q *queries.Queries) (int64, error) { return q.DeleteAccount(ctx, name) })
}

// keepingAnAdmin changes an account and records the event, unless that leaves no local admin. The admins are
// locked first, so that two cannot remove each other at once.
func (s *Service) keepingAnAdmin(ctx context.Context, name, event string, change func(*queries.Queries) (rows int64, err error)) error {
	return s.transact(ctx, func(q *queries.Queries) error {
		before, err := q.LockAdmins(ctx)
		if err != nil {
			return err
		}
		rows, err := change(q)
		if err != nil {
			return err
		}
		if rows == 0 {
			return noAccount(name)
		}
		after, err := q.LockAdmins(ctx)
		if err != nil {
			return err
		}
		if len(before) > 0 && len(after) == 0 {
			return verdict.Problemf("last_admin", "%s is the only admin with a local account. Make another one first.", name).Err()
		}
		return record(ctx, q, audit.Account, "%s", event)
	})
}

// ChangePassword sets a user's own password, given the current one if there is any.
func (s *Service) ChangePassword(ctx context.Context, user User, current, password string) error {
	if err := user.checkInPerson(); err != nil {
		return err
	}
	if !user.LacksPassword && !user.SingleSignOn {
		_, err := s.tryPassword(ctx, user.Name, current)
		if errors.Is(err, ErrUnknown) {
			return verdict.Problemf("wrong_password", "This is not your current password.").At("current").Err()
		}
		if err != nil {
			return err
		}
	}
	return s.SetPassword(ctx, user, user.Name, password)
}

// SetPassword sets an account's password and lifts its lockout. It ends the account's sign-in links, and all its sign-ins
// except the one that makes the request.
func (s *Service) SetPassword(ctx context.Context, by User, name, password string) error {
	if err := s.checkLocal(ctx, name); err != nil {
		return err
	}
	hashed, err := hashPassword(ctx, password)
	if err != nil {
		return err
	}
	return s.transact(ctx, func(q *queries.Queries) error {
		if err := storePassword(ctx, q, by, name, hashed); err != nil {
			return err
		}
		return record(ctx, q, audit.Account, "Set the password of %s.", name)
	})
}

func storePassword(ctx context.Context, q *queries.Queries, by User, name, hashed string) error {
	rows, err := q.SetAccountPassword(ctx, queries.SetAccountPasswordParams{Name: name, PasswordHash: hashed})
	if err != nil {
		return err
	}
	if rows == 0 {
		return noAccount(name)
	}
	if err := q.DeleteAttempts(ctx, hash(name)); err != nil {
		return err
	}
	return q.DeleteSignIns(ctx, queries.DeleteSignInsParams{Account: name, Spared: by.secret})
}

func noAccount(name string) error { return fmt.Errorf("account %q: %w", name, verdict.ErrNotFound) }
