// Package auth decides who is making a request, and keeps the accounts, sign-ins
// and tokens by which it knows. It stores only hashes of passwords and secrets.
package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/queries"
)

// ErrUnknown is returned for any name, password or secret that is missing, wrong or expired, so that it does not tell which.
var ErrUnknown = errors.New("not signed in")

// Service checks and issues secrets.
type Service struct {
	cluster *cluster.Cluster
	// token is the console's own, which belongs to no account. It may be empty.
	token string

	mu      sync.Mutex
	watches map[*watch]struct{}
}

// New returns a service that also accepts the given token as an operator's, unless it is empty.
func New(c *cluster.Cluster, token string) *Service {
	return &Service{cluster: c, token: token, watches: map[*watch]struct{}{}}
}

// kind is what a stored secret is good for.
type kind string

const (
	linkKind    kind = "link"
	browserKind kind = "browser"
	tokenKind   kind = "token"
)

// grant is what a new secret allows.
type grant struct {
	kind kind
	// account is empty for a sign-in with the console's own token.
	account string
	// ceiling is the highest role that the secret grants, even if its account has a higher one.
	ceiling Role
	label   string
	// lifetime is 0 for a secret that lasts until it is revoked.
	lifetime time.Duration
}

// The prefixes of secrets. The one for tokens lets secret scanners recognize a token that has leaked.
const (
	tokenPrefix       = "shardhelm_"
	accountlessPrefix = "own_"
)

func (s *Service) issue(ctx context.Context, q *queries.Queries, g grant) (secret string, id int64, err error) {
	secret = rand.Text()
	switch {
	case g.kind == tokenKind:
		secret = tokenPrefix + secret
	case g.account == "":
		secret = accountlessPrefix + secret
	}
	id, err = q.InsertSecret(ctx, queries.InsertSecretParams{
		Hash: s.hashSecret(secret), Kind: string(g.kind), Account: g.account,
		Ceiling: string(g.ceiling), Label: g.label, Seconds: g.lifetime.Seconds(),
	})
	return secret, id, err
}

func (s *Service) find(ctx context.Context, k kind, secret string) (User, error) {
	row, err := s.cluster.Queries.FindSecret(ctx, queries.FindSecretParams{Hash: s.hashSecret(secret), Kind: string(k)})
	if pgerr.IsNoRows(err) {
		return User{}, ErrUnknown
	}
	if err != nil {
		return User{}, err
	}
	user := User{
		Name: ownTokenName, Role: effectiveRole(row.Role, row.Ceiling), LacksPassword: row.LacksPassword, SingleSignOn: row.SingleSignOn,
		secret: row.ID, kind: k, label: row.Label,
	}
	if row.Account != nil {
		user.Name = *row.Account
	}
	return user, nil
}

// hashSecret ties a sign-in with the console's own token to that token, so that changing it ends the sign-in.
func (s *Service) hashSecret(secret string) []byte {
	if strings.HasPrefix(secret, accountlessPrefix) {
		secret += "\x00" + s.token
	}
	return hash(secret)
}

func hash(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}

func (s *Service) transact(ctx context.Context, work func(*queries.Queries) error) error {
	return s.cluster.Transact(ctx, func(tx pgx.Tx) error { return work(queries.New(tx)) })
}

// record adds a change of an account or a token to the history, in the name of the context's user. It names the token with
// which the change was made, since the change outlasts that token's revocation.
func record(ctx context.Context, q *queries.Queries, kind audit.Kind, format string, args ...any) error {
	user, message := UserOf(ctx), fmt.Sprintf(format, args...)
	if user.kind == tokenKind {
		message += fmt.Sprintf(" This was done with token %d, %q.", user.secret, user.label)
	}
	return audit.Record(ctx, q, audit.Event{Kind: kind, By: cmp.Or(user.Name, ConsoleName), Message: message})
}
