package auth

import (
	"context"
	"crypto/subtle"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

const longestLabel = 100

// Token describes an API token, without its secret.
type Token struct {
	ID        int64     `json:"id"`
	Account   string    `json:"account"`
	Label     string    `json:"label"`
	Role      Role      `json:"role"`
	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is nil for a token that lasts until it is revoked.
	ExpiresAt *time.Time `json:"expires_at"`
}

// NewToken is a token that was just created. Its secret is never available again.
type NewToken struct {
	ID     int64  `json:"id"`
	Secret string `json:"token"`
}

// ByToken returns the user of a script's token.
func (s *Service) ByToken(ctx context.Context, token string) (User, error) {
	switch {
	case s.isOwnToken(token):
		return User{Name: ownTokenName, Role: Operator, kind: tokenKind}, nil
	case !strings.HasPrefix(token, tokenPrefix):
		return User{}, ErrUnknown
	}
	return s.find(ctx, tokenKind, token)
}

func (s *Service) isOwnToken(token string) bool {
	return s.token != "" && subtle.ConstantTimeCompare(hash(token), hash(s.token)) == 1
}

// AddToken makes a token that acts in a user's name. With a lifetime of 0 it lasts until it is revoked.
func (s *Service) AddToken(ctx context.Context, user User, label string, role Role, lifetime time.Duration) (token NewToken, err error) {
	if err := user.checkInPerson(); err != nil {
		return token, err
	}
	if err := role.check(); err != nil {
		return token, err
	}
	if !user.Role.Includes(role) {
		return token, verdict.Problemf("bad_role", "A token cannot have a higher role than yours.").At("role").Err()
	}
	if label == "" || utf8.RuneCountInString(label) > longestLabel {
		return token, verdict.Problemf("bad_label", "Say what the token is for, in up to %d characters.", longestLabel).At("label").Err()
	}
	err = s.transact(ctx, func(q *queries.Queries) error {
		token.Secret, token.ID, err = s.issue(ctx, q, grant{kind: tokenKind, account: user.Name, ceiling: role, label: label, lifetime: lifetime})
		if err != nil {
			return err
		}
		return record(ctx, q, audit.Token, "Made token %d, %q, with the role %s.", token.ID, label, role)
	})
	return token, err
}

// Tokens lists every account's tokens, oldest first.
func (s *Service) Tokens(ctx context.Context) ([]Token, error) {
	rows, err := s.cluster.Queries.ListTokens(ctx)
	tokens := make([]Token, len(rows))
	for i, row := range rows {
		tokens[i] = Token{
			ID: row.ID, Account: row.Account, Label: row.Label, Role: effectiveRole(row.Role, row.Ceiling), CreatedAt: row.CreatedAt, ExpiresAt: row.ExpiresAt,
		}
	}
	return tokens, err
}

// TokensOf lists one account's tokens.
func (s *Service) TokensOf(ctx context.Context, account string) ([]Token, error) {
	tokens, err := s.Tokens(ctx)
	return slices.DeleteFunc(tokens, func(t Token) bool { return t.Account != account }), err
}

// RevokeToken ends one of a user's tokens or, for an admin, anyone's.
func (s *Service) RevokeToken(ctx context.Context, user User, id int64) error {
	if user.Role != Admin {
		// Otherwise a token with the role viewer could revoke the tokens with which its account makes changes.
		if err := user.checkInPerson(); err != nil {
			return err
		}
	}
	return s.transact(ctx, func(q *queries.Queries) error {
		token, err := q.DeleteToken(ctx, queries.DeleteTokenParams{ID: id, Account: user.Name, Anyones: user.Role == Admin})
		if pgerr.IsNoRows(err) {
			return fmt.Errorf("token %d: %w", id, verdict.ErrNotFound)
		} else if err != nil {
			return err
		}
		return record(ctx, q, audit.Token, "Revoked token %d, %q, of %s.", id, token.Label, token.Account)
	})
}
