package auth

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// Role says what a user may do. Each may do all that the one before it may.
type Role string

// The roles.
const (
	// Viewer reads pages.
	Viewer Role = "viewer"
	// Operator also plans, and changes the cluster.
	Operator Role = "operator"
	// Admin also manages accounts.
	Admin Role = "admin"
)

// Roles lists the roles, least first.
var Roles = []Role{Viewer, Operator, Admin}

// Includes says whether a role may do all that another may.
func (r Role) Includes(other Role) bool { return slices.Index(Roles, r) >= slices.Index(Roles, other) }

func (r Role) check() error {
	if !slices.Contains(Roles, r) {
		return verdict.Problemf("bad_role", "The role must be viewer, operator or admin.").At("role").Err()
	}
	return nil
}

func effectiveRole(role, ceiling string) Role {
	if Role(role).Includes(Role(ceiling)) {
		return Role(ceiling)
	}
	return Role(role)
}

// ownTokenName is the user behind the console's own token. No account can have it.
const ownTokenName = "operator"

// ConsoleName stands for a user in the record of what a command did by itself. No account can have it.
const ConsoleName = audit.Console

// User is who makes a request.
type User struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// LacksPassword says that the user has signed in by a link, and has not chosen a password yet.
	LacksPassword bool `json:"-"`
	// SingleSignOn says that the account comes from the provider of single sign-on, and so has no password.
	SingleSignOn bool `json:"-"`

	// secret is the ID of the stored secret that the user presented. It is 0 for the console's own token.
	secret int64
	kind   kind
	// label is that of the user's token.
	label string
}

// InPerson says that the user has signed in to an account, and did not just show a token.
func (u User) InPerson() bool { return u.kind == browserKind && u.Name != ownTokenName }

// checkInPerson keeps a token from making secrets that would outlast its revocation.
func (u User) checkInPerson() error {
	if !u.InPerson() {
		return verdict.Problemf("not_in_person", "A token cannot do this. Sign in with a name and a password.").Err()
	}
	return nil
}

type userKey struct{}

// WithUser returns a context that carries a request's user.
func WithUser(ctx context.Context, user User) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

// UserOf returns a request's user, who has neither name nor role before signing in.
func UserOf(ctx context.Context) User {
	user, _ := ctx.Value(userKey{}).(User)
	return user
}
