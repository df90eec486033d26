package jobs

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	gatewayPoll = 5 * time.Millisecond
	// gatewaysQuietFor is how long a job waits for gateways before it says so, and from then on how often it asks.
	gatewaysQuietFor = 250 * time.Millisecond
)

// RunName is how a gateway names a job's present owner when it acknowledges the job's claims.
func RunName(id, epoch int64) string { return fmt.Sprintf("%d:%d", id, epoch) }

// ClaimedTable is the inverse of TableClaim.
func ClaimedTable(claim string) (name sqltext.Name, isTable bool) {
	text, isTable := strings.CutPrefix(claim, tableClaimPrefix)
	name, err := sqltext.ParseName(text)
	return name, isTable && err == nil
}

// awaitGateways returns once every gateway has acknowledged the job's claims or lost its lease.
// Until then one may send a statement to a shard without a lock on the coordinator.
func (r *Run) awaitGateways(ctx context.Context) error {
	if err := r.Cluster.Queries.AnnounceJobs(ctx); err != nil {
		return r.Cluster.Coordinator().Wrap(err)
	}
	for began, pause := time.Now(), gatewayPoll; ; {
		unaware, err := r.Cluster.Queries.ListGatewaysUnaware(ctx, RunName(r.ID, r.Epoch))
		// A job that is canceled before it has done anything has nothing to undo under a lock.
		if err != nil || len(unaware) == 0 || r.Epoch == 1 && r.openings == 1 && r.cancelable.Err() != nil {
			if pause != gatewayPoll {
				r.SetActivity("")
			}
			return r.Cluster.Coordinator().Wrap(err)
		}
		if time.Since(began) > gatewaysQuietFor {
			pause = gatewaysQuietFor
			r.SetActivity("Waiting for the gateway at %s to finish its statements on these tables, or to lose its lease", strings.Join(unaware, " and "))
		}
		if err := cluster.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
