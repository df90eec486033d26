package e2e

import (
	"net/http"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestWorkerJoinsAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	worker := c.Workers[1]
	c.Coordinator.Want("2", "SELECT node_id FROM shardhelm.link_2")

	c.Post("/nodes/worker-2/remove", nil).Want(http.StatusOK)
	c.Coordinator.Want("shardhelm_worker_1", "SELECT srvname FROM pg_foreign_server")
	worker.Want("", "SELECT nspname FROM pg_namespace WHERE nspname ^@ 'shardhelm' UNION SELECT rolname FROM pg_roles WHERE rolname ^@ 'shardhelm'")

	c.StopConsole()
	c.StartConsole()
	c.Enroll(worker)
	c.Coordinator.Want("3", "SELECT node_id FROM shardhelm.link_3")
	c.NoLeftovers()
}
