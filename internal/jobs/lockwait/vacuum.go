package lockwait

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// waitPastDeadlockCheck sets lock_timeout just above deadlock_timeout, after which a blocking autovacuum is canceled.
const waitPastDeadlockCheck = `SELECT set_config('lock_timeout', (setting::integer + 500)::text, true) FROM pg_settings WHERE name = 'deadlock_timeout'`

// isVacuum reports whether a blocker is autovacuum, which is the only process that locks tables and has no role.
func isVacuum(blocker jobs.Wait) bool { return blocker.PID != 0 && blocker.Role == "" }

// cancelAutovacuums makes the server cancel autovacuum on the tables where it blocked the last attempt.
//
// Autovacuum yields only to a session that has waited for deadlock_timeout, which is longer than an attempt may wait. So this
// asks for autovacuum's own lock level, a request that blocks no reads or writes while it waits.
func cancelAutovacuums(ctx context.Context, run *jobs.Run, blockers []jobs.Wait) {
	for _, blocker := range blockers {
		for _, node := range run.Nodes {
			if node.Name != blocker.Node || !isVacuum(blocker) || blocker.Relation == "" {
				continue
			}
			// An error is ignored, since the next attempt follows in any case.
			_ = run.On(ctx, node, func(conn *cluster.Conn) error {
				return conn.Run(ctx, "BEGIN", waitPastDeadlockCheck, Lock{Table: blocker.Relation, Mode: ShareUpdateExclusive}.SQL())
			})
		}
	}
}
