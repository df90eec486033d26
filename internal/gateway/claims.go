package gateway

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/gateway/session"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	mapInterval = time.Second
	// acknowledgePause is how long the statements that were decided before a claim get to end, before they are looked at again.
	acknowledgePause = 10 * time.Millisecond
)

// followJobs reads the map every second and whenever a job is announced, and acknowledges the jobs' claims.
func (g *Gateway) followJobs(ctx context.Context) {
	var listening *cluster.Conn
	hangUp := func() {
		if listening != nil {
			listening.Release(ctx)
		}
		listening = nil
	}
	defer hangUp()
	var acknowledged []string
	g.repeat(ctx, "read the map", acknowledgePause, func(ctx context.Context) (err error) {
		// A load that fails may still have read the claims.
		err = errors.Join(g.workers.Maps.Reload(ctx), g.acknowledge(ctx, &acknowledged))
		if listening == nil {
			if listening = g.listen(ctx); listening != nil {
				return err // a job may have been announced meanwhile
			}
			return errors.Join(err, cluster.Sleep(ctx, mapInterval))
		}
		if listening.AwaitNotification(ctx, mapInterval) != nil {
			hangUp()
		}
		return err
	})
}

// listen returns nil if it fails, which only makes jobs wait for the next reading of the map.
func (g *Gateway) listen(ctx context.Context) *cluster.Conn {
	conn, err := g.cluster.Coordinator().Connect(ctx, cluster.Session{Name: "shardhelm gateway"})
	if err != nil {
		return nil
	}
	if conn.Run(ctx, jobs.Listen) != nil {
		conn.Release(ctx)
		return nil
	}
	return conn
}

// acknowledge tells the jobs that no direct statement ignores their claims, unless one that was decided earlier is still running.
func (g *Gateway) acknowledge(ctx context.Context, acknowledged *[]string) error {
	m := g.workers.Maps.Current()
	if slices.Equal(m.Runs, *acknowledged) {
		return nil
	}
	ignoresClaim := func(s *session.Session) bool {
		relations := s.Unguarded()
		return relations != nil && m.Claimed(relations)
	}
	for began := time.Now(); slices.ContainsFunc(g.clients.Sessions(), ignoresClaim); {
		if err := cluster.Sleep(ctx, acknowledgePause); err != nil || time.Since(began) > mapInterval/4 {
			return err
		}
	}
	err := g.cluster.Queries.AcknowledgeJobs(ctx, queries.AcknowledgeJobsParams{ID: g.id, Acknowledged: m.Runs})
	if err == nil {
		*acknowledged = m.Runs
	}
	return err
}
