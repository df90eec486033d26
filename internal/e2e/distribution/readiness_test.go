package distribution

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func TestReadinessRefusesByName(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`
		CREATE TYPE mood AS ENUM ('calm');
		CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		CREATE TABLE plain (k int, "Tenant" int, big bigint, n numeric, twice int GENERATED ALWAYS AS (k * 2) STORED, word text COLLATE loose);
		CREATE TABLE other (big bigint);
		CREATE TABLE pointed_at ();
		CREATE VIEW seen AS SELECT k FROM plain;
		CREATE TABLE hashed (k int) PARTITION BY HASH (k);
		CREATE TABLE ranged (k int) PARTITION BY RANGE (k);
		CREATE TABLE ranged_1 PARTITION OF ranged DEFAULT;
		CREATE TABLE embedded (k int);
		CREATE TABLE holder (k int, e embedded);
		CREATE SEQUENCE counter;
		CREATE TABLE counted (k int CHECK (k < nextval('counter')));
		CREATE TABLE moody (k int, m mood);
		CREATE TABLE taken (k int);
		CREATE TABLE watched (k int);
		CREATE SCHEMA broadcast;
		CREATE TABLE broadcast.t (k int);
		CREATE TABLE bundled (k int);
		CREATE TABLE grouped (id int PRIMARY KEY, k int NOT NULL);
		CREATE VIEW by_id AS SELECT id, k FROM grouped GROUP BY id;
		CREATE TABLE derived (k int, source oid GENERATED ALWAYS AS ('pointed_at'::regclass::oid) STORED);
		CREATE TABLE spread (k int) PARTITION BY LIST (k);
		CREATE TABLE done (k int)`)
	c.Coordinator.Exec(`
		CREATE TABLE theirs (k int);
		CREATE SERVER nowhere FOREIGN DATA WRAPPER postgres_fdw;
		CREATE FOREIGN TABLE far PARTITION OF spread DEFAULT SERVER nowhere;
		ALTER TABLE far OWNER TO owner;
		CREATE VIEW their_view AS SELECT k FROM watched;
		CREATE PUBLICATION everything FOR TABLES IN SCHEMA broadcast;
		ALTER EXTENSION postgres_fdw ADD TABLE bundled`)
	c.Workers[1].Exec("CREATE TYPE mood AS ENUM ('cross'); CREATE TABLE taken (other text)")
	c.Distribute("done", "k", 2)

	for _, test := range []struct{ members, with, codes, field, says string }{
		{"plain/k", "", "", "", ""},
		{"plain/k other", "", "", "", ""},
		{"missing/k", "", "unknown_table", "table", "public.missing"},
		{"plain/k plain/k", "", "duplicate_table", "table", "twice"},
		{"plain/Tenant", "", "unknown_column", "key", `It has "Tenant"`},
		{"plain/n", "", "key_type", "key", "numeric"},
		{"moody/m", "", "key_type shared_object", "key", "mood"},
		{"plain/twice", "", "generated_key", "key", "twice"},
		{"plain/word", "", "key_collation", "key", "word"},
		{"plain/k other/big", "", "key_type_mismatch", "key", "bigint"},
		{"seen/k", "", "not_a_table", "table", "view"},
		{"shardhelm.jobs/id", "", "system_table", "table", "shardhelm.jobs"},
		{"done/k", "", "already_distributed", "table", "by k"},
		{"hashed/k", "", "hash_partitioned", "", "public.hashed"},
		{"ranged_1/k", "", "partition", "table", "public.ranged"},
		{"ranged", "", "partitioned_reference", "", "public.ranged"},
		{"embedded/k", "", "dependent", "", "public.holder.e"},
		{"counted/k", "", "shared_object", "", "counter"},
		{"derived/k", "", "generated_column", "", "source"},
		{"grouped/k", "", "grouped_view unique_without_key", "", "public.by_id"},
		{"spread/k", "", "foreign_partition", "", "public.far"},
		{"moody/k", "", "shared_object", "", "worker-2"},
		{"taken", "", "name_taken", "", "worker-2"},
		{"theirs/k", "", "ownership", "", "public.theirs"},
		{"watched/k", "", "ownership", "", "public.their_view"},
		{"broadcast.t/k", "", "publication", "", "everything"},
		{"bundled/k", "", "extension_member", "", "postgres_fdw"},
		{"plain/k", "other", "colocation", "colocate_with", "public.other"},
		{"plain/k", "done", "colocation", "shards", "2 shards, not 4"},
		{"plain/big", "done", "colocation colocation", "colocate_with", "bigint"},
	} {
		form := rig.MembersForm(strings.Fields(test.members)...)
		form.Set("colocate_with", test.with)
		report := c.Readiness(form)
		rig.WantProblems(t, report, test.codes)
		if test.codes == "" {
			continue
		}
		if p := report.Problems[0]; p.Field != test.field || !strings.Contains(p.Message, test.says) {
			t.Errorf("%s: got %+v, want one at %q that says %q", test.members, p, test.field, test.says)
		}
	}
	if c.Coordinator.Int("SHOW server_version_num") >= 180000 {
		c.Owner.Exec("CREATE TABLE computed (k int, twice int GENERATED ALWAYS AS (k * 2) VIRTUAL); INSERT INTO computed VALUES (1)")
		rig.WantProblems(t, c.Readiness(rig.MembersForm("computed/k")), "virtual_column")
		c.Owner.Exec("ALTER TABLE computed ADD PRIMARY KEY (k)")
		rig.WantProblems(t, c.Readiness(rig.MembersForm("computed/k")), "")
	}
	c.Post("/distributions", rig.MembersForm("hashed/k")).Refused("hash_partitioned")
	c.Coordinator.Want("done", "SELECT name FROM shardhelm.tables")

	if report := c.Readiness(url.Values{"table": {"plain"}, "key": {"k"}, "colocate_with": {"done"}}); report.Shards != 2 {
		t.Errorf("colocated with a table of 2 shards, it gets %d", report.Shards)
	}
}

func TestReadinessNamesRivalsAndLocks(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec("CREATE TABLE t (k int DEFAULT 1 PRIMARY KEY)")
	form := rig.MembersForm("t/k")

	holder := c.Owner.Session()
	holder.Exec("BEGIN; LOCK t")
	report := c.Readiness(form)
	rig.WantProblems(t, report, transfer.CodeLocked)
	if want := "Session " + holder.Text("SELECT pg_backend_pid()"); !strings.Contains(report.Problems[0].Message, want) {
		t.Errorf("%q does not name %s", report.Problems[0].Message, want)
	}
	c.Pages().Get("/distributions/new?table=t").Want(http.StatusOK, "Check readiness")
	holder.Exec("ROLLBACK")

	form.Set("cutover", "manual")
	id := c.Post("/distributions", form).Started()
	c.Await(id, jobs.Waiting)
	rig.WantProblems(t, c.Readiness(form), "job_in_progress")
}

func TestReadinessMeasuresCapacity(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{
		Workers: 1, Unenrolled: true,
		CoordinatorSettings: localpg.Settings{"max_replication_slots": "1", "max_locks_per_transaction": "10"},
		WorkerSettings:      localpg.Settings{"max_connections": "16"},
	})
	c.Owner.Exec("CREATE TABLE t (k int PRIMARY KEY)")
	form := rig.MembersForm("t/k")
	rig.WantProblems(t, c.Readiness(form), "no_workers")
	c.Enroll(c.Workers[0])

	c.Coordinator.Exec("ALTER ROLE console NOREPLICATION")
	report := c.Readiness(form)
	if rig.WantProblems(t, report, ""); !report.Empty {
		t.Error("an empty table does not take the short path")
	}
	c.Owner.Exec("INSERT INTO t VALUES (1)")
	report = c.Readiness(form)
	rig.WantProblems(t, report, "replication_slots replication_right")
	c.Coordinator.Exec(report.Problems[1].Fix)
	form.Set("verify", "off")
	report = c.Readiness(form)
	if rig.WantProblems(t, report, ""); slices.Contains(verdict.Codes(report.Hazards), "link_connections") {
		t.Errorf("a few sessions do not fit: %+v", report.Links)
	}

	for range 16 {
		c.App.Conn()
	}
	if report = c.Readiness(form); !slices.Contains(verdict.Codes(report.Hazards), "link_connections") {
		t.Errorf("16 sessions fit into a worker with 16 connections: %+v", report.Links)
	}
	form.Set("shards", strconv.Itoa(readiness.MaxShards))
	rig.WantProblems(t, c.Readiness(form), "lock_table lock_table")
	form.Set("shards", strconv.Itoa(readiness.MaxShards+1))
	c.Post("/distributions/plan", form).Refused("bad_field")

	form.Set("shards", "4")
	c.Workers[0].Server.Stop()
	rig.WantProblems(t, c.Readiness(form), "node_unreachable")
}
