package nodes

import (
	"net/http"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestRoutingWorkerFollowsEveryChange(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.AdsSchema + "; CREATE TABLE t (k int, id bigint GENERATED ALWAYS AS IDENTITY, s serial, v text, PRIMARY KEY (k, id)); " +
		"GRANT ALL ON t_s_seq TO app; INSERT INTO t (k) VALUES (1)")
	c.Await(c.Start("/distributions", "table", "companies", "key", "id", "table", "ads", "key", "company_id", "table", "clicks", "key", "company_id",
		"reference", "kinds", "shards", "3"), jobs.Succeeded)
	worker := c.Workers[1]
	c.Post("/nodes/worker-2/routing", rig.Form("routing", "on")).Refused("postgres_fdw")
	c.Post("/nodes/worker-2/routing", rig.Form("routing", "on")).Refused("routing_role")
	routed := c.Route(worker)
	routed.Want("48|3", "SELECT count(*), (SELECT count(*) FROM kinds) FROM clicks")
	routed.Fails(pgerrcode.InsufficientPrivilege, "DELETE FROM kinds")

	// A table can be used there all through its distribution, and not after that is canceled.
	id := c.StartStreaming("table", "t", "key", "k", "shards", "3")
	routed.Want("2|2", "INSERT INTO t (k) VALUES (2) RETURNING id, s")
	c.Ask(id, jobs.Cancel)
	c.Await(id, jobs.Canceled)
	routed.Fails(pgerrcode.UndefinedTable, "SELECT FROM t")
	id = c.StartStreaming("table", "t", "key", "k", "shards", "3")
	routed.Exec("INSERT INTO t (k) VALUES (3); UPDATE t SET v = 'x' WHERE random() < 2")
	c.CutOver(id)
	routed.Exec("INSERT INTO t (k) VALUES (4)")
	c.App.Exec("INSERT INTO t (k) VALUES (5)")
	routed.Want("{1,2,3,4,5}|{1,2,3,4,5}|3", "SELECT array_agg(id ORDER BY k), array_agg(s ORDER BY k), count(v) FROM t")

	for _, sql := range []string{
		"ALTER TABLE t ADD c int NOT NULL DEFAULT 7, DROP v",
		"CREATE TYPE e AS ENUM ('a'); ALTER TABLE t ADD e e DEFAULT 'a'",
		"ALTER TABLE t DROP e; DROP TYPE e",
		"CREATE TYPE e AS ENUM ('b'); ALTER TABLE t ADD e e DEFAULT 'b'",
		"ALTER TABLE t ALTER c TYPE text, ADD UNIQUE (k, s)",
		"CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.c := 1; RETURN NEW; END'; " +
			"CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION stamp()",
		"CREATE OR REPLACE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.c := 2; RETURN NEW; END'",
		"ALTER SEQUENCE t_s_seq RENAME TO serials",
		"REVOKE DELETE ON ALL TABLES IN SCHEMA public FROM app",
		"ALTER TABLE t RENAME TO x; ALTER TABLE companies RENAME TO t; ALTER TABLE x RENAME TO companies",
		"ALTER TABLE t RENAME TO x; ALTER TABLE companies RENAME TO t",
		"CREATE TABLE clicks_second PARTITION OF clicks_rest FOR VALUES IN (77); ALTER TABLE clicks ADD note text",
		"ALTER TABLE clicks DETACH PARTITION clicks_old",
		"DROP TABLE clicks_first; CREATE SCHEMA other; ALTER TABLE clicks_old SET SCHEMA other",
		"ALTER SCHEMA other RENAME TO another",
		"CREATE INDEX ON t (c); CREATE INDEX CONCURRENTLY ON t (s)",
	} {
		t.Log(sql)
		c.Change(sql)
		worker.Want(c.Coordinator.Text(rig.RouterShape), rig.RouterShape)
	}
	routed.Want("6|6|2|b", "INSERT INTO t (k) VALUES (6) RETURNING id, s, c, e")
	worker.Want("24", "SELECT count(*) FROM another.clicks_old")
	c.Await(c.Start("/changes", "sql", "CREATE TABLE audit (k int); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS "+
		"'BEGIN INSERT INTO audit VALUES (NEW.k); RETURN NEW; END'; CREATE TRIGGER note AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()"), jobs.Failed)

	c.Post("/nodes/worker-2/routing", rig.Form("routing", "off")).Want(http.StatusOK)
	worker.Want("0|0", "SELECT count(*), (SELECT count(*) FROM pg_foreign_server) FROM pg_namespace WHERE nspname ~ '^shardhelm_route'")
	c.Coordinator.Want("0", "SELECT count(*) FROM pg_roles WHERE rolname ~ '^shardhelm_link'")
	c.Tidy()
}

func TestWorkersComeAndGoBesideARoutingWorker(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 3, Unenrolled: true})
	c.CreateTwinned(50, "t", "u")
	c.Enroll(c.Workers[0])
	c.Distribute("t", "k", 2)
	var routed []*rig.DB
	for _, worker := range c.Workers[1:] {
		routed = append(routed, c.AllowRouting(worker))
		c.Post("/nodes", rig.Form("name", worker.Name, "url", worker.URLFor(rig.ConsoleRole), "routing", "on")).Want(http.StatusOK)
	}
	c.Post("/nodes/worker-3/remove", nil).Want(http.StatusOK)
	routed[1].Fails(pgerrcode.UndefinedTable, "SELECT FROM t")
	c.Enroll(c.Workers[2])
	c.Distribute("u", "k", 3)
	routed[0].Want("50", "SELECT count(*) FROM t JOIN u USING (k, id)")
}
