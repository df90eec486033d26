package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/observe/status"
)

// background runs a statement that is going to wait, and returns its outcome once there is one.
func background(session *rig.DB, sql string) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- session.Try(sql) }()
	return outcome
}

// deadlock makes two sessions wait for each other, each on another worker, in a table t that has a shard on each.
func deadlock(c *rig.Cluster) (pids []int, outcomes []<-chan error) {
	var sessions []*rig.DB
	var updates []string
	for i, shard := range tableDetail(c, "t").Shards {
		session := c.App.Session()
		update := "UPDATE t SET v = '<b>' WHERE k = " + c.Workers[i].Text("SELECT min(k) FROM "+shard.Schema+".t")
		session.Exec("BEGIN; " + update)
		sessions, updates, pids = append(sessions, session), append(updates, update), append(pids, session.Int("SELECT pg_backend_pid()"))
	}
	return pids, []<-chan error{background(sessions[0], updates[1]+"; ROLLBACK"), background(sessions[1], updates[0]+"; ROLLBACK")}
}

func TestDeadlockAcrossNodesIsTracedAndEnded(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(smallTable)
	c.Distribute("t", "k", 2)
	pids, outcomes := deadlock(c)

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
