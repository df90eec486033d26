package janitor

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/queries"
)

// migrateTimeout is how long one worker may delay the console's start.
const migrateTimeout = 5 * time.Second

// MigrateWorkers brings the workers' metadata up to date, before any job runs. It
// fails if a newer Shardhelm has used one. Run sees to those that do not answer now.
func (j *Janitor) MigrateWorkers(ctx context.Context) error {
	nodes, err := j.cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, migrateTimeout)
	defer cancel()
	var migrations errgroup.Group
	for _, worker := range nodes.Workers() {
		migrations.Go(func() error {
			err := worker.Migrate(ctx)
			if _, newer := errors.AsType[*queries.NewerMetadataError](err); newer {
				return worker.Wrap(err)
			}
			if err != nil {
				j.unmigrated.Store(worker.ID, true)
			}
			if worker.Routing {
				j.unlinked.Store(worker.ID, true)
			}
			return nil
		})
	}
	return migrations.Wait()
}

// relink renews a routing worker's links, since a node's address may have changed while no console ran.
func (j *Janitor) relink(ctx context.Context, worker cluster.Node) error {
	// A job that changes the set of workers renews them itself, and may be halfway.
	for _, claim := range []string{jobs.RoutingClaim, jobs.SharedObjectsClaim} {
		if busy, err := j.claimed(ctx, claim); err != nil || busy {
			return err
		}
	}
	if worker.Routing {
		if err := routing.ReaddressCoordinator(ctx, j.cluster); err != nil {
			return err
		}
		conn, err := worker.Connect(ctx, cluster.Session{Name: "shardhelm links"})
		if err != nil {
			return err
		}
		defer conn.Release(ctx)
		if err := routing.Link(ctx, j.cluster, conn); err != nil {
			return err
		}
	}
	j.unlinked.Delete(worker.ID)
	return nil
}
