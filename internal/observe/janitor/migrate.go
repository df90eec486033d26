package janitor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/links"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/queries"
)

// migrateTimeout is how long one worker may delay the console's start.
const migrateTimeout = 5 * time.Second

// MigrateWorkers brings the workers' metadata up to date, before any job runs. It fails if a newer Shardhelm has migrated one
// of them. Workers that do not answer now are migrated later by Run.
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
				j.staleLinks.Store(worker.ID, true)
			}
			return nil
		})
	}
	return migrations.Wait()
}

// relink renews a routing worker's links, since a node's address may have changed while no console ran.
func (j *Janitor) relink(ctx context.Context, worker cluster.Node) error {
	// A job that changes the set of workers renews the links itself, and may be in the middle of doing so.
	for _, claim := range []string{jobs.RoutingClaim, jobs.SharedObjectsClaim} {
		if busy, err := j.isClaimed(ctx, claim); err != nil || busy {
			return err
		}
	}
	if worker.Routing {
		// This refuses a worker that belongs to the cluster of which the coordinator is a restored copy.
		if err := links.Follow(ctx, j.cluster, worker); err != nil {
			return err
		}
		if err := routing.ReaddressCoordinator(ctx, j.cluster); err != nil {
			return fmt.Errorf("update the coordinator's link: %w", err)
		}
		conn, err := worker.Connect(ctx, cluster.Session{Name: "shardhelm links"})
		if err != nil {
			return err
		}
		defer conn.Release(ctx)
		if err := routing.Link(ctx, j.cluster, conn); err != nil {
			return fmt.Errorf("renew the links: %w", err)
		}
	}
	j.staleLinks.Delete(worker.ID)
	return nil
}
