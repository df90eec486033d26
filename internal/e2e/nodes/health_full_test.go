//go:build full

package nodes

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/observe/status"
)

func TestANodeThatHasGoneBackInTimeIsNoticed(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.SmallTable + "; CREATE TABLE later (k int); INSERT INTO later VALUES (1)")
	c.Distribute("t", "k", 1)
	older := c.Workers[1].NewStandby()
	c.AwaitGeneration()
	older.Promote()
	c.AwaitProblems("went_back on worker-2")
	c.Post("/tables/t/drop-old", nil).Refused("went_back")
	c.Post("/nodes/worker-2/accept-loss", nil).Want(http.StatusOK)
	c.AwaitProblems()
	c.Pages().Get("/history").Want(http.StatusOK, "Accepted: worker-2 has gone back in time")

	// The coordinator forgets a move and a distribution, so the only copies of their rows have no placement.
	older = c.Coordinator.NewStandby()
	c.Succeed("/moves", rig.Form("table", "t", "shard", "0", "node", "worker-2"))
	c.Distribute("later", "k", 1)
	c.AwaitGeneration()
	older.Promote()
	rig.Eventually(t, "the loss", func() bool { return strings.Contains(c.Get("/").Body, "The coordinator has gone back in time") })
	var unplaced []status.Leftover
	rig.Eventually(t, "the shards without a placement", func() bool {
		unplaced = slices.DeleteFunc(rig.Decode[status.Recovery](c.Get("/recovery")).Leftovers, func(l status.Leftover) bool {
			return !strings.Contains(l.Outlook, "only copy")
		})
		return len(unplaced) == 2
	})
	if unplaced[0].Fix+unplaced[1].Fix != "" {
		t.Errorf("the only copy of some rows is offered for dropping: %+v", unplaced)
	}
	c.Post("/drift/repairs", rig.Form("table", "t", "accept", "all")).Refused("went_back")
}
