//go:build full

package upgrade

import (
	"net/http"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// misreadSchema is the part of meaningSchema that the released binary could distribute, and gave another meaning.
const misreadSchema = `
	CREATE DOMAIN handle AS citext CHECK (VALUE IS DISTINCT FROM 'admin');
	CREATE FUNCTION is_guest(e citext) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN e = ''guest''::extensions.citext; END';
	CREATE TABLE t (
		k int, id int, e citext, h handle, fired int NOT NULL DEFAULT 0, PRIMARY KEY (k, id),
		CONSTRAINT not_root CHECK (e IS DISTINCT FROM 'root'),
		CONSTRAINT not_guest CHECK (NOT is_guest(e)),
		CONSTRAINT not_bot CHECK (CASE e WHEN 'bot' THEN false ELSE true END));
	CREATE UNIQUE INDEX one_boss ON t (k) WHERE e IS NOT DISTINCT FROM 'boss';
	CREATE FUNCTION count_firing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.fired := OLD.fired + 1; RETURN NEW; END';
	CREATE TRIGGER renamed BEFORE UPDATE ON t FOR EACH ROW WHEN (OLD.e IS DISTINCT FROM NEW.e) EXECUTE FUNCTION count_firing();
	CREATE TABLE invited (e citext CHECK (e IS DISTINCT FROM 'root'));
	CREATE VIEW guests AS SELECT id, e FROM t JOIN invited USING (e);
	CREATE TABLE computed (k int, e citext, nobody boolean GENERATED ALWAYS AS (NULLIF(e, 'nobody') IS NULL) STORED);
	INSERT INTO invited VALUES ('ANN'), ('bob');
	INSERT INTO computed VALUES (1, 'NoBody');
	INSERT INTO t (k, id, e) VALUES (1, 1, 'Ann'), (2, 2, 'Bob'), (3, 3, 'BOSS')`

func TestWhatTheReleaseMisreadIsShownAsDriftAndRepaired(t *testing.T) {
	l := lab.NewEmpty(t, rig.Options{Program: rig.BuildReleased(t)})
	routed := l.Route(l.Workers[1])
	l.InstallExtensions("extensions")
	l.Prepare(misreadSchema)
	l.Succeed("/distributions", rig.Form("table", "t", "key", "k", "table", "computed", "key", "k", "reference", "invited", "shards", "2", "verify", "off", "accept", "all"))
	l.Post("/tables/t/drop-old", nil).Want(http.StatusOK)
	l.Upgrade()

	// The links are put right at once.
	const deletion = "WITH gone AS (DELETE FROM t WHERE e IS DISTINCT FROM 'ANN' RETURNING id) SELECT id FROM gone ORDER BY 1"
	lab.WantTwinOutcomes(t, "upgraded", l.Owner, l.Twin, []string{deletion})
	l.Workers[1].Until("SELECT NOT EXISTS (SELECT FROM pg_foreign_server WHERE 'extensions=citext' = ANY (srvoptions))")

	l.Get("/drift").Want(http.StatusOK, "Constraint not_root compares values as text", "View public.guests compares", "trigger renamed", "The copy of type public.handle")
	l.Change(l.Post("/drift/repairs", rig.Form("table", "computed")).Refused("not_repairable").Fix)
	for _, table := range []string{"t", "invited"} {
		l.Succeed("/drift/repairs", rig.Form("table", table))
	}
	l.Get("/drift").Want(http.StatusOK, `"findings":[]`)
	probes := []string{
		deletion,
		"INSERT INTO t (k, id, e) VALUES (1, 9, 'ROOT')",
		"INSERT INTO t (k, id, e) VALUES (1, 9, 'Guest')",
		"INSERT INTO t (k, id, e) VALUES (1, 9, 'BOT')",
		"INSERT INTO t (k, id, e) VALUES (3, 9, 'Boss')",
		"UPDATE t SET e = 'ANN' WHERE id = 1 RETURNING fired",
		"SELECT nobody FROM computed",
	}
	lab.WantTwinOutcomes(t, "repaired", l.Owner, l.Twin, append(probes, "TABLE guests ORDER BY 1", "INSERT INTO invited VALUES ('ROOT')"))
	lab.WantTwinOutcomes(t, "on a routing worker", routed, l.Twin, probes)
	l.Workers[0].Fails(pgerrcode.CheckViolation, "SELECT 'ADMIN'::handle")
}

func TestJobsThatTheReleaseLeftWaitingGoOn(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Program: rig.BuildReleased(t)})
	tables := []string{"arriving", "moving", "leaving"}
	c.CreateTwinned(500, tables...)
	c.Distribute("moving", "k", 2)
	c.Distribute("leaving", "k", 3)
	load := rig.StartLoad(c.App, rig.LoadOptions{Tables: tables[:2], Rows: 500, Seed: 1, Gentle: true})
	waiting := []int64{
		c.Start("/distributions", "table", "arriving", "key", "k", "shards", "4", "cutover", "manual"),
		c.Start("/moves", "table", "moving", "shard", "0", "node", "worker-2", "cutover", "manual"),
		c.Start("/undistributions", "table", "leaving", "cutover", "manual"),
	}
	for _, job := range waiting {
		c.Await(job, jobs.Waiting)
	}
	queued := c.Start("/changes", "sql", "CREATE INDEX by_n ON moving (n)")
	// The release lets a slot pass a target that has nothing to apply.
	c.Workers[0].Until("SELECT bool_and(confirmed_flush_lsn >= $1::pg_lsn) FROM pg_replication_slots", c.Workers[0].Text("SELECT pg_current_wal_lsn()"))

	c.Upgrade()
	for _, job := range waiting {
		load.Await(10)
		c.CutOver(job)
	}
	c.Await(queued, jobs.Succeeded)
	load.Stop()
	c.EqualTwins(tables...)
	c.Tidy()
	c.Get("/drift").Want(http.StatusOK, `"findings":[]`)
}

func TestLinksThatTheReleaseMadeAreOpenedEarly(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Program: rig.BuildReleased(t)})
	c.Upgrade()
	c.Coordinator.Want("0", "SELECT count(*) FROM pg_class WHERE starts_with(relname, 'warm_link')")
	c.WantLinksOpenedEarly()
}

func TestARepairTakesOutNoCastThatSomeoneWrote(t *testing.T) {
	l := lab.NewEmpty(t, rig.Options{Program: rig.BuildReleased(t)})
	l.InstallExtensions("extensions")
	const trigger = `CREATE OR REPLACE TRIGGER renamed BEFORE UPDATE ON t FOR EACH ROW
		WHEN (OLD.e IS DISTINCT FROM NEW.e OR OLD.nick::text IS DISTINCT FROM NEW.nick::text) EXECUTE FUNCTION count_firing();`
	l.Prepare(`CREATE TABLE t (k int, e citext, nick citext, fired int NOT NULL DEFAULT 0); INSERT INTO t VALUES (1, 'Ann', 'ann');
		CREATE FUNCTION count_firing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.fired := OLD.fired + 1; RETURN NEW; END';` + trigger)
	l.Succeed("/distributions", rig.Form("table", "t", "key", "k", "shards", "2", "verify", "off", "accept", "all"))
	l.Upgrade()

	l.Post("/drift/repairs", rig.Form("table", "t")).Want(http.StatusUnprocessableEntity, "casts to text that may be meant")
	l.Change(trigger)
	l.Get("/drift").Want(http.StatusOK, `"findings":[]`)
	lab.WantTwinOutcomes(t, "defined again", l.Owner, l.Twin, []string{"UPDATE t SET nick = 'ANN' RETURNING fired", "UPDATE t SET e = 'ANN' RETURNING fired"})
}

func TestTheReleasesJobsGetTheirWholeSQLWithoutPasswords(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, Program: rig.BuildReleased(t)})
	c.Change("CREATE ROLE r PASSWORD 'hunter2';" + strings.Repeat("SELECT 'filler';", 50) + "CREATE TABLE the_last ()")
	c.Upgrade()
	c.Get("/history?search=the_last").Want(http.StatusOK, "CREATE ROLE r PASSWORD '********'", "CREATE TABLE the_last")
	for _, path := range []string{"/", "/jobs", "/jobs/2", "/history"} {
		if body := c.Get(path).Want(http.StatusOK).Body; strings.Contains(body, "hunter2") {
			t.Errorf("%s shows the password:\n%s", path, body)
		}
	}
}
