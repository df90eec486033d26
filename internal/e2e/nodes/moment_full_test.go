//go:build full

package nodes

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// The balances sum to zero, and their moves to an even number, whenever no transfer is half committed.
const (
	bank = `CREATE TABLE accounts (k int PRIMARY KEY, balance bigint NOT NULL DEFAULT 0, moves bigint NOT NULL DEFAULT 0);
		INSERT INTO accounts (k) SELECT generate_series(1, 100)`
	balanced = "SELECT sum(balance), sum(moves) % 2, sum(moves) > 0 FROM accounts"
)

// startTransfers moves money between workers, with two clients for each way to the table. They share no account, and retry nothing.
func startTransfers(t *testing.T, c *rig.Cluster, ways []*rig.DB) (await func(), stop func()) {
	t.Helper()
	keys := c.KeysByWorker("accounts")
	var stopped atomic.Bool
	var commits atomic.Int64
	var clients sync.WaitGroup
	for i := range 2 * len(ways) {
		session, random := ways[i/2].Session(), rand.New(rand.NewPCG(1, uint64(i)))
		clients.Go(func() {
			for ; !stopped.Load(); commits.Add(1) {
				const update = "UPDATE accounts SET balance = balance + %d, moves = moves + 1 WHERE k = %s"
				amount, from := random.IntN(1000), random.IntN(2)
				for _, sql := range []string{"BEGIN", fmt.Sprintf(update, -amount, keys[from][i]), fmt.Sprintf(update, amount, keys[1-from][i]), "COMMIT"} {
					if err := session.Try(sql); err != nil {
						t.Errorf("%s: %v", sql, err)
						return
					}
				}
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		clients.Wait()
	}
	t.Cleanup(stop)
	return func() {
		target := commits.Load() + 200
		rig.Eventually(t, "more transfers", func() bool { return commits.Load() >= target || t.Failed() })
	}, stop
}

func newBank(t *testing.T, options rig.Options) (c *rig.Cluster, ways []*rig.DB) {
	t.Helper()
	c = rig.New(t, options)
	c.Owner.Exec(bank)
	c.Distribute("accounts", "k", 4)
	routed, gateway := c.Route(c.Workers[1]), c.NewGateway(rig.GatewayOptions{})
	gateway.SwitchOn()
	return c, []*rig.DB{c.App, routed, gateway.As(rig.AppRole)}
}

func TestAnExportIsOfOneMoment(t *testing.T) {
	c, ways := newBank(t, rig.Options{})
	await, stop := startTransfers(t, c, ways)
	defer stop()
	for i := range 12 {
		await()
		load(t, c, fmt.Sprintf("loaded_%d", i), export(t, c)).Want("0|0|t", balanced)
	}
}

func TestEveryNodeIsRecoveredToARestorePoint(t *testing.T) {
	c, ways := newBank(t, rig.Options{CoordinatorSettings: ownServer, WorkerSettings: ownServer})
	request := rig.Form("name", "before release 42")
	for _, problem := range rig.Decode[struct{ Problems []verdict.Problem }](c.Post("/restore-points/plan", request)).Problems {
		for _, node := range c.Nodes() {
			node.Exec(problem.Fix)
		}
	}
	var backups []*rig.Backup
	for _, node := range c.Nodes() {
		backups = append(backups, node.TakeBackup())
	}
	await, stop := startTransfers(t, c, ways)
	await()
	c.Await(c.Post("/restore-points", request).Started(), jobs.Succeeded)
	c.Post("/restore-points", request).Refused("name_taken")
	c.Post("/restore-points", rig.Form("name", "it's")).Refused("bad_name")
	await()
	c.AwaitGeneration()

	// The cluster that was backed up goes on, and must not be disturbed.
	var nodes []*rig.Node
	for i, node := range c.Nodes() {
		node.Exec("SELECT pg_switch_wal()")
		nodes = append(nodes, backups[i].RecoverTo("before release 42"))
	}
	coordinator := nodes[0].ConsoleURL()
	rig.WantExit(t, rig.Launch(t.Context(), t, nil, "readdress", "--coordinator", coordinator,
		"--worker", "worker-1="+nodes[1].ConsoleURL(), "--worker", "worker-2="+nodes[2].ConsoleURL()), 0)
	console := rig.Launch(t.Context(), t, rig.Variables{"SHARDHELM_TOKEN": rig.Token}, "serve", "--coordinator", coordinator, "--listen", "127.0.0.1:0")
	restored := rig.NewClient(t, console.Expect(`Ready at (\S+)`))
	for _, node := range nodes {
		node.Until("SELECT NOT EXISTS (SELECT FROM pg_prepared_xacts)")
	}
	nodes[0].Until("SELECT bool_and(state = 'succeeded') FROM shardhelm.jobs")
	nodes[0].As(rig.AppRole).Want("0|0|t", balanced)
	nodes[2].As(rig.AppRole).Want("0|0|t", balanced)
	restored.AwaitProblems()
	restored.Get("/nodes").Want(http.StatusOK, nodes[1].Server.Address())

	await()
	stop()
	c.App.Want("0|0|t", balanced)
	const moves = "SELECT sum(moves) FROM accounts"
	if then, now := nodes[0].As(rig.AppRole).Int(moves), c.App.Int(moves); then >= now {
		t.Errorf("the recovered cluster has %d moves, and the one that went on %d", then, now)
	}
	c.AwaitProblems()
}
