package distribution

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/app/demo"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

var sampleTables = []string{"plans", "tenants", "customers", "orders", "order_lines", "events", "page_views", "notes"}

// sampleWrites take a tenant and a new id, and do the same on the sample and on its twin.
var sampleWrites = []string{
	`INSERT INTO customers VALUES (%[1]d, %[2]d, 'c%[2]d'); INSERT INTO orders VALUES (%[1]d, %[2]d, %[2]d, 'open', '2026-01-01');
		INSERT INTO order_lines VALUES (%[1]d, %[2]d, 1, 'p', 1), (%[1]d, %[2]d, 2, 'q', 2)`,
	`DELETE FROM orders WHERE tenant_id = %[1]d AND id = (SELECT min(id) FROM orders WHERE tenant_id = %[1]d AND id < %[2]d)`,
	`UPDATE order_lines SET price_cents = %[2]d WHERE tenant_id = %[1]d AND line = 1; UPDATE tenants SET plan = 'team' WHERE id = %[1]d`,
	`INSERT INTO events VALUES (%[1]d, '2020-01-01', 'e%[2]d', '{}'), (%[1]d, '2999-01-01', 'e%[2]d', '{}')`,
	`UPDATE events SET payload = '%[2]d' WHERE tenant_id = %[1]d AND kind = 'order placed'; DELETE FROM events WHERE tenant_id = %[1]d AND at = '2020-01-01'`,
	`INSERT INTO page_views VALUES (%[1]d, %[2]d, '/', 900, '2026-01-01'); INSERT INTO notes VALUES (%[2]d, %[1]d, 'n')`,
	`INSERT INTO plans VALUES ('plan %[1]d', %[2]d) ON CONFLICT (code) DO UPDATE SET monthly_cents = excluded.monthly_cents`,
}

// createSample creates the demo's schema, and its twin with the same rows in schema twin. The
// twin belongs to a superuser, which keeps it out of what the console proposes.
func createSample(c *rig.Cluster) {
	c.Owner.Exec(demo.Sample)
	for _, table := range sampleTables {
		c.Coordinator.Exec(fmt.Sprintf(
			"CREATE SCHEMA IF NOT EXISTS twin; CREATE TABLE twin.%s (LIKE %[1]s INCLUDING INDEXES); INSERT INTO twin.%[1]s TABLE %[1]s", table))
	}
	c.Coordinator.Exec(`ALTER TABLE twin.order_lines ADD FOREIGN KEY (tenant_id, order_id) REFERENCES twin.orders ON DELETE CASCADE;
		GRANT USAGE ON SCHEMA twin TO app; GRANT ALL ON ALL TABLES IN SCHEMA twin TO app`)
}

// loadSample writes to the sample and its twin at a steady pace. It retries nothing but SQLSTATE 40001.
func loadSample(t *testing.T, c *rig.Cluster) (await func(commits int64), stop func()) {
	t.Helper()
	const clients, tenants, firstID = 2, 500, 1_000_000
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	var committed atomic.Int64
	for client := range clients {
		running.Go(func() {
			for n := 0; cluster.Sleep(ctx, 20*time.Millisecond) == nil; {
				write := fmt.Sprintf(sampleWrites[n%len(sampleWrites)], 1+client+clients*rand.N(tenants/clients), firstID+clients*n+client)
				switch err := c.App.Try(write + "; SET LOCAL search_path = twin; " + write); {
				case err == nil:
					n++
					committed.Add(1)
				case !pgerr.HasCode(err, pgerrcode.SerializationFailure):
					t.Errorf("%s: %v", write, err)
				}
			}
		})
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return func(commits int64) {
		goal := committed.Load() + commits
		rig.Eventually(t, "the load to commit", func() bool { return committed.Load() >= goal })
	}, stop
}

func TestTheSampleIsDistributedFromOnePage(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	createSample(c)
	await, stop := loadSample(t, c)
	await(20)

	b := rig.NewBrowser(t)
	b.Open(c.URL + "/sign-in")
	b.Fill("key", rig.Token)
	b.Press("Sign in")
	b.Open(c.URL + "/distributions/new?table=tenants")
	b.Fill("key", "id")
	b.Fill("shards", "4")
	b.Press("Check readiness")
	b.Look("distribute-sample")
	b.Press("Take these tables along")
	c.Change(b.Eval(`document.querySelector('form[action="/changes/plan"] [name=sql]').value`))
	b.Press("Plan again")
	b.See("Ready, once")
	b.Eval(`document.querySelectorAll("[name=accept]").forEach((box) => box.click())`)
	b.Press("Run")
	c.Await(int64(c.Coordinator.Int("SELECT max(id) FROM shardhelm.jobs")), jobs.Succeeded)
	await(40)
	stop()

	c.Coordinator.Want("8", "SELECT count(*) FROM shardhelm.tables WHERE router IS NOT NULL AND parent_id IS NULL")
	for _, table := range sampleTables {
		c.App.Want("", fmt.Sprintf("(TABLE %s EXCEPT ALL TABLE twin.%[1]s) UNION ALL (TABLE twin.%[1]s EXCEPT ALL TABLE %[1]s) LIMIT 5", table))
	}
	c.App.Want(c.App.Text("SELECT count(*) FROM twin.page_views WHERE duration_ms > 500"), "SELECT sum(views) FROM slow_pages")
	c.App.Fails(pgerrcode.ForeignKeyViolation, "INSERT INTO order_lines VALUES (1, -1, 1, 'p', 1)")
	rig.WantDrift(t, c)

	// The settings and the query are those in docs/distribution.md.
	const join = "SELECT c.tenant_id, count(*) FROM customers c JOIN orders o ON (o.tenant_id, o.customer_id) = (c.tenant_id, c.id) GROUP BY c.tenant_id"
	c.Coordinator.Until("SELECT count(*) = 8 FROM pg_class WHERE relkind = 'f' AND relname IN ('customers', 'orders') AND reltuples > 0")
	session := c.App.Session()
	onRouter := session.Text(join + " ORDER BY 1")
	session.Exec("SET enable_partitionwise_join = on; SET enable_partitionwise_aggregate = on; " +
		"SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_nestloop = off")
	if plan := session.Text("EXPLAIN (COSTS OFF) " + join); strings.Count(plan, ") INNER JOIN (") != 4 {
		t.Errorf("the join does not run on each of the 4 shards:\n%s", plan)
	}
	session.Want(onRouter, join+" ORDER BY 1")
}

func TestReadinessRefusesARoleThatARoutingWorkerLacks(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Route(c.Workers[0])
	c.Coordinator.Exec("CREATE ROLE analyst")
	c.Owner.Exec("CREATE TABLE t (k int PRIMARY KEY); GRANT SELECT ON t TO analyst")
	form := rig.MembersForm("t/k")
	report := c.Readiness(form)
	rig.WantProblems(t, report, "routing_role")
	if message := report.Problems[0].Message; !strings.Contains(message, "analyst") || !strings.Contains(message, "worker-1") {
		t.Errorf("the problem does not name the role and the worker: %s", message)
	}
	c.Post("/distributions", form).Refused("routing_role")

	c.Workers[0].Exec(report.Problems[0].Fix)
	c.Succeed("/distributions", form)
	c.Workers[0].Want("t", "SELECT has_table_privilege('analyst', 't', 'SELECT')")
}
