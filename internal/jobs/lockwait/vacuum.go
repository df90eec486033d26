package lockwait

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// outwaitDeadlockCheck bounds a wait at just over the time after which the server looks at it.
const outwaitDeadlockCheck = `SELECT set_config('lock_timeout', (setting::integer + 500)::text, true) FROM pg_settings WHERE name = 'deadlock_timeout'`

// isVacuum goes by the role: of all processes that lock tables, only autovacuum runs as none.
func isVacuum(blocker jobs.Wait) bool { return blocker.PID != 0 && blocker.Role == "" }

// outwaitVacuums makes autovacuum leave the tables on which it was in the way.
//
// It gives way only to a session that has waited for deadlock_timeout, which is
// longer than ours may. So we ask for its own lock level, behind which no read
// or write has to queue.
func outwaitVacuums(ctx context.Context, run *jobs.Run, blockers []jobs.Wait) {
	for _, blocker := range blockers {
		for _, node := range run.Nodes {
			if node.Name != blocker.Node || !isVacuum(blocker) || blocker.Relation == "" {
				continue
			}
			// Whatever comes of it, the next attempt follows.
			_ = run.On(ctx, node, func(conn *cluster.Conn) error {
				return conn.Run(ctx, "BEGIN", outwaitDeadlockCheck, Lock{Table: blocker.Relation, Mode: ShareUpdateExclusive}.SQL())
			})
		}
	}
}
