package auth

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
)

const watchInterval = time.Second

// watch is a long request that must not outlast its user's access.
type watch struct {
	user User
	end  context.CancelFunc
}

// While returns a context that ends when the user's sign-in or token ends, or the user's role changes. Run must be running.
func (s *Service) While(ctx context.Context, user User) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancel(ctx)
	if user.secret == 0 {
		return ctx, end // the console's own token lasts as long as the console
	}
	w := &watch{user: user, end: end}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches[w] = struct{}{}
	return ctx, func() {
		end()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watches, w)
	}
}

// Run checks all watches with one query a second, until ctx ends. It asks the
// coordinator, since another console may have ended a sign-in.
func (s *Service) Run(ctx context.Context) {
	for cluster.Sleep(ctx, watchInterval) == nil {
		s.checkWatches(ctx)
	}
}

func (s *Service) checkWatches(ctx context.Context) {
	s.mu.Lock()
	watches := slices.Collect(maps.Keys(s.watches))
	s.mu.Unlock()
	if len(watches) == 0 {
		return
	}
	ids := make([]int64, len(watches))
	for i, w := range watches {
		ids[i] = w.user.secret
	}
	valid, err := s.cluster.Queries.ListValidSecrets(ctx, ids)
	if err != nil {
		return // pages have nothing new to show while the coordinator is unreachable
	}
	roles := make(map[int64]Role, len(valid))
	for _, row := range valid {
		roles[row.ID] = effectiveRole(row.Role, row.Ceiling)
	}
	for _, w := range watches {
		if roles[w.user.secret] != w.user.Role {
			w.end()
		}
	}
}
