package gateway

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

const linkSessions = "SELECT count(*) FROM pg_stat_activity WHERE starts_with(usename, 'shardhelm_link_') AND starts_with(application_name, 'shardhelm') AND application_name ~ 'gateway'"

func TestManyClientsShareThePool(t *testing.T) {
	t.Parallel()
	const poolSize = 3
	many := rig.Size(24, 500)
	c := rig.New(t, rig.Options{CoordinatorSettings: rig.Size(nil, localpg.Settings{"max_connections": "550"})})
	c.Owner.Exec("CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t SELECT k, 0 FROM generate_series(1, 100) k")
	c.Distribute("t", "k", 4)
	first, second := c.UseGateways(rig.GatewayOptions{Flags: []string{"--pool-size", strconv.Itoa(poolSize), "--pool-timeout", "2m"}})
	keys := c.KeysByWorker("t")

	var transfers errgroup.Group
	var done atomic.Int64
	sessions := make([]*rig.DB, many)
	for i := range sessions {
		sessions[i] = []*rig.Gateway{first, second}[i%2].As(rig.AppRole).Session()
	}
	for i, session := range sessions {
		// Half go to the workers in one order and half in the other, which would fill both pools with transactions that wait for each other.
		from, to := keys[i/2%2][i/2%2], keys[1-i/2%2][i/2%2]
		transfers.Go(func() error {
			defer done.Add(1)
			return session.Try(fmt.Sprintf("UPDATE t SET n = n - 1 WHERE k = %s; UPDATE t SET n = n + 1 WHERE k = %s", from, to))
		})
	}
	most := 0
	rig.Eventually(t, "all clients have committed", func() bool {
		finished := int(done.Load()) == many
		most = max(most, c.Workers[0].Int(linkSessions), c.Workers[1].Int(linkSessions))
		return finished
	})
	if err := transfers.Wait(); err != nil || most == 0 || most > 2*poolSize {
		t.Errorf("a worker had %d connections from two pools of %d, and the clients got: %v", most, poolSize, err)
	}
	c.Owner.Want(fmt.Sprintf("0|%d", 2*many), "SELECT sum(n), sum(abs(n)) FROM t")
}

func TestPoolWaitEndsWithAClearError(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{Flags: []string{"--pool-size", "1", "--pool-timeout", "2s"}})
	holder, waiter, read := s.client(0), s.client(0), "SELECT n FROM t WHERE k = "+s.here

	// A transaction that has only read keeps no connection.
	holder.Exec("BEGIN; " + read)
	waiter.Want("0", read)
	holder.Exec("UPDATE t SET n = 1 WHERE k = " + s.here)
	waiter.Fails("53300", read)
	waiter.Want("0", "SELECT n FROM t WHERE k = "+s.there)
	holder.Exec("COMMIT")
	waiter.Want("1", read)

	// A connection that the worker has closed while it was idle is replaced unnoticed.
	const endAll = "SELECT count(pg_terminate_backend(pid, 10000)) > 0 FROM pg_stat_activity WHERE application_name ~ 'gateway'"
	s.Workers[0].Want("t", endAll)
	waiter.Want("1", read)

	// One that is lost with a write fails the transaction, whatever savepoint it has.
	holder.Exec("BEGIN; UPDATE t SET n = 2; SAVEPOINT s")
	s.Workers[0].Want("t", endAll)
	holder.Fails("08006", read)
	if holder.Try("ROLLBACK TO s; COMMIT") == nil {
		t.Error("a transaction has committed without its write on the first worker")
	}
	holder.Exec("ROLLBACK")
	holder.Want("1", "SELECT sum(n) FROM t")
}
