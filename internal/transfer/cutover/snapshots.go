package cutover

import (
	"context"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

const snapshotPoll = 50 * time.Millisecond

// WaitForOlderSnapshots returns once every snapshot that the application holds on the coordinator is younger than the call.
func WaitForOlderSnapshots(ctx context.Context, run *jobs.Run) error {
	defer run.Update(func(p *jobs.Progress) { p.Waits = nil })
	q := run.Cluster.Queries
	now, err := q.CurrentTransaction(ctx)
	for ; err == nil; err = cluster.Sleep(ctx, snapshotPoll) {
		older, err := q.ListOlderSnapshots(ctx, now)
		if err != nil || len(older) == 0 {
			return err
		}
		waits := make([]jobs.Wait, len(older))
		for i, s := range older {
			waits[i] = jobs.Wait{
				Node: topology.CoordinatorName, PID: s.PID, Role: s.Role, Application: s.Application, State: s.State, Query: script.MaskPasswords(s.Query), Seconds: s.Seconds,
			}
		}
		run.Update(func(p *jobs.Progress) {
			p.Waits, p.Activity = waits, "Waiting for transactions whose snapshot is older than the new table's rows."
		})
	}
	return err
}
