package distribution

import (
	"net/http"
	"sync"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestRacingDistributionsShareOnlyTheDefaultGroup(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	with := map[string]string{"a": "default", "b": "default", "c": "default", "d": "none", "e": "none"}
	c.CreateTwinned(50, "a", "b", "c", "d", "e", "f")
	answers := make(chan rig.Response, 2*len(with))
	var racing sync.WaitGroup
	for table, group := range with {
		for range 2 {
			racing.Go(func() {
				answers <- c.Post("/distributions", rig.Form("table", table, "key", "k", "shards", "3", "colocate_with", group, "cutover", "manual", "accept", "all"))
			})
		}
	}
	racing.Wait()
	close(answers)
	var started []int64
	for answer := range answers {
		if answer.Status != http.StatusUnprocessableEntity {
			started = append(started, answer.Started())
		}
	}
	if len(started) != len(with) {
		t.Fatalf("%d jobs started for %d tables", len(started), len(with))
	}
	for _, id := range started {
		c.Await(id, jobs.Waiting)
	}
	for _, id := range started {
		c.Ask(id, jobs.CutOver)
	}
	for _, id := range started {
		c.Await(id, jobs.Succeeded)
	}
	c.Await(c.Start("/distributions", "table", "f", "key", "k", "colocate_with", "d"), jobs.Succeeded)
	c.Coordinator.Want("abc|t\ndf|f\ne|f", `SELECT string_agg(name, '' ORDER BY name), is_default
		FROM shardhelm.groups g LEFT JOIN shardhelm.tables t ON t.group_id = g.id GROUP BY g.id ORDER BY 1`)
	c.EqualTwins("a", "b", "c", "d", "e", "f")
	c.Tidy()
}

func TestAWholeSchemaInOneCutover(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	twin := c.Twin()
	both := func(sql string) {
		t.Helper()
		c.Owner.Exec(sql)
		twin.Exec(sql)
	}
	both(rig.AdsSchema)
	id := c.StartStreaming("table", "companies", "key", "id", "table", "ads", "key", "company_id", "table", "clicks", "key", "company_id",
		"reference", "kinds", "shards", "4")
	c.Coordinator.Want("1", "SELECT count(*) FROM pg_replication_slots WHERE NOT temporary")
	both(`DELETE FROM companies WHERE id = 1; UPDATE clicks SET at = '2025-07-01' WHERE company_id = 2 AND at < '2025-01-01';
		INSERT INTO kinds VALUES (4, 'late'); UPDATE ads SET kind = 4 WHERE company_id = 3`)
	c.CutOver(id)

	// The partitions of one shard hold the same ctids, and random() keeps the statements from being sent whole.
	both(`DELETE FROM companies WHERE id = 4; UPDATE clicks SET n = 5 WHERE at < '2025-01-01' AND random() < 2;
		DELETE FROM clicks WHERE ad = 1 AND at > '2025-01-01' AND company_id > 8 AND random() < 2;
		INSERT INTO clicks VALUES (5, 2, '2030-01-01', 1); DELETE FROM kinds WHERE id = 3`)
	for _, table := range []string{"kinds", "companies", "ads", "clicks", "clicks_old", "clicks_first"} {
		rows := "SELECT t::text FROM " + table + " t ORDER BY 1"
		c.App.Want(twin.Text(rows), rows)
	}
	for _, broken := range []string{
		"INSERT INTO ads VALUES (99, 1)", "INSERT INTO ads VALUES (5, 9, 99)", "INSERT INTO ads VALUES (5, 9, 1, 99)",
		"INSERT INTO clicks VALUES (5, 99, '2020-01-01')", "DELETE FROM kinds WHERE id = 1",
	} {
		c.App.Fails(pgerrcode.ForeignKeyViolation, broken)
	}
	c.Owner.Fails(pgerrcode.FeatureNotSupported, "TRUNCATE kinds")
	const keys = `SELECT relname, conname, convalidated, conparentid <> 0 FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid
		WHERE contype = 'f' AND relnamespace::regnamespace::text ~ $1 ORDER BY 1, 2`
	c.Workers[0].Want(twin.Text(keys, "public"), keys, `shard_\d+_0_`)
	c.Pages().Get("/tables/ads").Want(http.StatusOK, "foreign key to companies", "company_id, parent")
	c.Post("/tables/public.clicks/drop-old", nil).Want(http.StatusOK)
	c.Tidy()
}

func TestReferenceTablesReachEveryWorker(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 3, Unenrolled: true})
	c.Enroll(c.Workers[0])
	c.Enroll(c.Workers[1])
	c.CreateTwinned(200, "t")
	c.Owner.Exec(`CREATE SCHEMA "Look Up"; CREATE TYPE "Look Up".size AS ENUM ('s', 'm');
		CREATE TABLE "Look Up".bag (s "Look Up".size, f float8, at timestamptz, j json, pos int UNIQUE DEFERRABLE, twice int GENERATED ALWAYS AS (pos * 2) STORED);
		CREATE TABLE one (id int PRIMARY KEY);
		INSERT INTO "Look Up".bag VALUES ('s', 1, now(), '{}', 1), ('m', NULL, NULL, NULL, 2)`)
	equalOn := func(workers ...*rig.Node) {
		t.Helper()
		for _, table := range []string{"t", "one", `"Look Up".bag`} {
			rows := "SELECT md5(x::text) FROM " + table + " x ORDER BY 1"
			for _, worker := range workers {
				worker.Want(c.Coordinator.Text(rows), rows)
			}
		}
	}
	load := rig.StartLoad(c.App, rig.LoadOptions{Tables: []string{"t"}, Rows: 200, Seed: 3, MoveKeys: true})
	for _, table := range []string{"t", "one", `"Look Up".bag`} {
		c.Await(c.Start("/references", "table", table), jobs.Succeeded)
	}
	c.Owner.Session().Exec(`SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5; SET TimeZone = 'Asia/Kolkata';
		INSERT INTO "Look Up".bag VALUES ('m', 0.1::float8 + 0.2, '2020-02-03', '[1,  2]', 3); UPDATE "Look Up".bag SET pos = pos + 1;
		INSERT INTO one VALUES (1), (2); TRUNCATE one; INSERT INTO one VALUES (1); INSERT INTO one VALUES (1) ON CONFLICT (id) DO UPDATE SET id = 5`)
	c.Owner.Fails(pgerrcode.DivisionByZero, "INSERT INTO one VALUES (6); SELECT 1/0")
	load.Await(20)
	load.Still(func() { equalOn(c.Workers[:2]...) })
	c.Workers[0].Fails(pgerrcode.InsufficientPrivilege, "DELETE FROM one")
	c.Coordinator.Want("0", "SELECT count(*) FROM shardhelm.groups")

	c.Enroll(c.Workers[2])
	c.Post("/nodes/worker-1/remove", nil).Want(http.StatusOK)
	load.Await(20)
	load.Stop()
	equalOn(c.Workers[1:]...)
	c.EqualTwins("t")
	c.Workers[0].Want("public|0", "SELECT string_agg(nspname, ','), (SELECT count(*) FROM pg_class WHERE oid >= 16384) FROM pg_namespace WHERE nspname !~ '^(pg_|inf)'")
	c.NoLeftovers()

	c.Workers[1].As(rig.ConsoleRole).Exec("DELETE FROM one")
	c.Owner.Fails(pgerrcode.SerializationFailure, "UPDATE one SET id = 7")
}
