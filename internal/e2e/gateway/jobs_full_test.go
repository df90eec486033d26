//go:build full

package gateway

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestUpsertsGoOnDuringJobs(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE TABLE u (k int, id int, n int, PRIMARY KEY (k, id)); CREATE TABLE twin (LIKE u INCLUDING ALL)`)
	first, second := c.UseGateways(rig.GatewayOptions{})
	load, stop := startUpserts(t, first, second)
	third := rig.NewWorker(t, "worker-3", rig.Options{})
	for _, job := range []func(){
		func() { c.Distribute("u", "k", 4) },
		func() { c.Change("ALTER TABLE u ADD note text DEFAULT 'x', ALTER n TYPE bigint") },
		func() { c.Change("CREATE INDEX CONCURRENTLY ON u (n)") },
		func() {
			c.Workers = append(c.Workers, third)
			c.Enroll(third)
		},
		func() { c.Succeed("/moves", rig.Form("table", "u", "shard", "0", "node", "worker-3", "accept", "all")) },
		func() { c.Succeed("/undistributions", rig.Form("table", "u", "accept", "all")) },
	} {
		load.goesOn()
		job()
	}
	load.goesOn()
	stop()
	c.Owner.Want(c.Owner.Text("SELECT k, id, n FROM twin ORDER BY k, id"), "SELECT k, id, n FROM u ORDER BY k, id")
	c.NoLeftovers()
}
