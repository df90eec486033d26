package janitor

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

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
			return nil
		})
	}
	return migrations.Wait()
}
