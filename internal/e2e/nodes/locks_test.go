package nodes

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
)

func TestDeadlockAcrossNodesIsTracedAndEnded(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.SmallTable)
	c.Distribute("t", "k", 2)
	pids, outcomes := c.Deadlock()

	var root *status.Session
	rig.Eventually(t, "the deadlock", func() bool {
		roots := rig.Decode[status.Locks](c.Get("/locks")).Blockers
		if len(roots) == 1 && roots[0].Deadlock {
			root = roots[0]
		}
		return root != nil
	})
	if root.Node != "coordinator" || int(root.PID) != pids[0] || root.Role != rig.AppRole || !root.Hidden ||
		root.Waits[0].Node != "worker-2" || int(root.Blocked[0].PID) != pids[1] {
		t.Errorf("the deadlock of %v is shown as %+v", pids, root)
	}
	c.Get("/").Want(http.StatusOK, "deadlock across nodes")
	c.Get("/metrics").Want(http.StatusOK, `shardhelm_node_lock_waits{node="worker-1"} 1`)

	victim := rig.Form("node", "coordinator", "pid", fmt.Sprint(pids[0]))
	c.Post("/locks/cancel", rig.Form("node", "coordinator")).Want(http.StatusUnprocessableEntity)
	c.Post("/locks/cancel", rig.Form("node", "nowhere", "pid", "1")).Want(http.StatusNotFound)
	c.Post("/locks/terminate", rig.Form("node", "worker-1", "pid", "2147483647")).Want(http.StatusNotFound)
	c.Coordinator.Exec(c.Post("/locks/cancel", victim).Refused("signal_privilege").Fix)
	c.Post("/locks/cancel", victim).Want(http.StatusOK)
	if canceled, freed := <-outcomes[0], <-outcomes[1]; !pgerr.HasCode(canceled, pgerrcode.QueryCanceled) || freed != nil {
		t.Errorf("the sessions ended with %v and %v, want the first canceled and the second let through", canceled, freed)
	}
}

func TestABlockerThatHasGoneLeavesTheViewOfALongAttempt(t *testing.T) {
	l := lab.New(t, rig.Options{Workers: 1})
	blocker := l.App.Session()
	pid := blocker.Int("SELECT pg_backend_pid()")
	blocker.Exec("BEGIN; SELECT FROM t")
	job := l.StartChange("ALTER TABLE t ADD c int; SELECT pg_sleep(3600)")
	l.Until(job, "a second attempt", func(j jobs.Job) bool { return j.Progress.Attempt > 1 && rig.BlockedBy(pid)(j) })
	blocker.Exec("COMMIT")
	l.Coordinator.Until("SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')")
	l.Until(job, "no blocker", func(j jobs.Job) bool { return j.State == jobs.Running && len(j.Progress.Waits) == 0 })
	l.Ask(job, jobs.Cancel)
	l.Await(job, jobs.Canceled)
}
