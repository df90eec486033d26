package transfer

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Unchanged leaves one of the limits as it is.
const Unchanged = -1

// SetLimits gives a transfer that has not ended other limits, which its owner takes up within a second.
func SetLimits(ctx context.Context, c *cluster.Cluster, job jobs.Job, limits jobs.Limits, by string) error {
	var changes []string
	if limits.RowsPerSecond == 0 {
		changes = append(changes, "no rate limit")
	} else if limits.RowsPerSecond != Unchanged {
		changes = append(changes, fmt.Sprintf("a rate limit of %d rows a second", limits.RowsPerSecond))
	}
	if limits.WALBytes != Unchanged {
		changes = append(changes, fmt.Sprintf("a WAL ceiling of %d MB", limits.WALBytes>>20))
	}
	switch {
	case job.State.Ended():
		return verdict.Problemf("job_ended", "Job %d has ended.", job.ID).Err()
	case len(changes) == 0:
		return verdict.Problemf("bad_field", "Give rate_limit, max_wal_mb or both.").At("rate_limit").Err()
	}
	return c.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if err := q.SetTransferLimits(ctx, queries.SetTransferLimitsParams{JobID: job.ID, RowsPerSecond: limits.RowsPerSecond, WALBytes: limits.WALBytes}); err != nil {
			return err
		}
		return audit.Record(ctx, q, audit.Event{Kind: audit.Limits, By: by, Message: fmt.Sprintf("Gave job %d %s.", job.ID, strings.Join(changes, " and "))})
	})
}
