//go:build full

package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestDirectStatementsGoOnDuringJobs(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE TABLE q (k int, id int, n int DEFAULT 0, PRIMARY KEY (k, id)); CREATE TABLE kinds (id int PRIMARY KEY);
		INSERT INTO q SELECT k, 10 * k + i FROM generate_series(0, 7) k, generate_series(0, 9) i`)
	first, second := c.UseGateways(rig.GatewayOptions{})
	commits, stop := consume(t, first, second)
	third := rig.NewWorker(t, "worker-3", rig.Options{})
	for _, job := range []func(){
		func() { c.Distribute("q", "k", 4) },
		func() { c.Succeed("/distributions", rig.MembersForm("kinds")) },
		func() { c.Change("ALTER TABLE q ADD note text DEFAULT 'x', ALTER n TYPE bigint") },
		func() { c.Change("CREATE INDEX CONCURRENTLY ON q (id)") },
		func() { c.Change("CREATE TYPE colour AS ENUM ('red'); ALTER TABLE q ADD colour colour") },
		func() {
			c.Workers = append(c.Workers, third)
			c.Enroll(third)
		},
		func() { c.Succeed("/moves", rig.Form("table", "q", "shard", "0", "node", "worker-3", "accept", "all")) },
		func() {
			shard := c.Placements("q")[0]
			shard.Exec("ALTER TABLE " + shard.Table + " ALTER note DROP DEFAULT")
			c.Succeed("/drift/repairs", rig.Form("table", "q", "accept", "all"))
		},
		func() { c.Succeed("/rebalances", rig.Form("drain", "worker-3", "accept", "all")) },
		func() {
			c.Post("/nodes/worker-3/remove", rig.Form("accept", "all")).Want(http.StatusOK)
			c.Workers = c.Workers[:2]
		},
		func() { c.Route(c.Workers[0]) },
		func() { c.Succeed("/undistributions", rig.Form("table", "q", "accept", "all")) },
		func() {},
	} {
		target := commits.Load() + 16
		rig.Eventually(t, "more commits", func() bool { return commits.Load() >= target || t.Failed() })
		job()
	}
	stop()
	c.Owner.Want(fmt.Sprint(commits.Load()), "SELECT sum(n) FROM q")
	c.NoLeftovers()
}

func TestJobWaitsForAFrozenGatewaysLease(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec("CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t SELECT k, 0 FROM generate_series(1, 100) k")
	c.Distribute("t", "k", 1)
	c.NewGateway(rig.GatewayOptions{}).SwitchOn()
	frozen := c.NewGateway(rig.GatewayOptions{Process: true})
	const update = "UPDATE t SET n = n + 1 WHERE k = (SELECT k FROM t WHERE k = $1 FOR UPDATE NOWAIT) AND k = $1 RETURNING n"
	client := frozen.As(rig.AppRole).Session()
	client.Want("1", update, 1)

	frozen.Command.Signal(syscall.SIGSTOP)
	to := c.Workers[0]
	if c.Placements("t")[0].Node == to {
		to = c.Workers[1]
	}
	id := c.Start("/moves", "table", "t", "shard", "0", "node", to.Name, "accept", "all")
	c.Until(id, "the job waits for the gateway", func(job jobs.Job) bool { return strings.Contains(job.Progress.Activity, frozen.Address) })
	c.Await(id, jobs.Succeeded)
	frozen.Command.Signal(syscall.SIGCONT)
	client.Want("2", update, 1)
	c.Owner.Want("2", "SELECT sum(n) FROM t")
}
