package changes

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// outline puts a plan in one line: each step's kind, its statements' places, and the hazards.
func outline(plan change.Plan) string {
	var steps []string
	for _, step := range plan.Steps {
		var places []string
		for _, st := range step.Statements {
			if st.Place != change.Nowhere {
				places = append(places, string(st.Place))
			}
		}
		steps = append(steps, fmt.Sprint(step.Kind, places))
	}
	return strings.Join(slices.Concat(steps, verdict.Codes(plan.Hazards)), " ")
}

func TestPlansSayWhatWillHappenWhileTablesAreLocked(t *testing.T) {
	l := lab.New(t, rig.Options{})
	l.Prepare("CREATE TABLE local (a int); CREATE VIEW seen AS SELECT * FROM t")
	holder := l.Owner.Session()
	holder.Exec("BEGIN; LOCK t, u, local, seen")

	for sql, want := range map[string]string{
		"BEGIN; ALTER TABLE t ADD c int; UPDATE t SET c = n; ALTER TABLE t ALTER c SET NOT NULL; COMMIT;":       "atomic[shards shards shards]",
		"ALTER TABLE t ALTER n TYPE bigint, DROP v, ADD UNIQUE (k, n)":                                          "atomic[shards] data_loss rewrite blocking_index",
		"CREATE TYPE e AS ENUM (); ALTER TABLE t ADD s e; ALTER TYPE e ADD VALUE 'a'; UPDATE t SET s = 'a'":     "atomic[coordinator shards workers] atomic[shards] not_atomic",
		"ALTER TABLE local ADD b int; UPDATE local SET b = 1; CREATE INDEX ON local (b); GRANT ALL ON t TO app": "atomic[coordinator coordinator coordinator coordinator]",
		"ALTER TABLE t ADD c int; UPDATE t SET c = (SELECT max(n) FROM u); DELETE FROM u":                       "atomic[shards] routed[routers routers] not_atomic",
		"CREATE VIEW more AS SELECT * FROM seen; CREATE TABLE copy AS SELECT * FROM more":                       "routed[coordinator routers]",
		"ALTER TABLE local RENAME TO y; DROP TABLE y":                                                           "atomic[coordinator coordinator] data_loss",
		"UPDATE t SET v = pg_backend_pid()":                                                                     "routed[routers] not_atomic",
		"SET work_mem = '1MB'; CREATE INDEX CONCURRENTLY ON t (n); RESET ALL":                                   "concurrent[coordinator shards coordinator]",
		"ALTER TABLE t RENAME TO x; CREATE TABLE t (a int); ALTER TABLE t ADD b int; TRUNCATE x":                "atomic[shards coordinator coordinator shards] data_loss ownership",
		"CREATE TABLE c (LIKE t); DROP TABLE t; ALTER TABLE c RENAME TO t":                                      "atomic[coordinator shards coordinator] data_loss ownership",
		"CREATE TABLE c (a int); ALTER TABLE c OWNER TO owner; DROP TABLE t":                                    "atomic[coordinator coordinator shards] data_loss",
		"SET ROLE owner; CREATE TABLE c (a int); DROP TABLE t":                                                  "atomic[coordinator coordinator shards] data_loss",
		"CREATE TABLE c (a int)": "atomic[coordinator]",
		"BEGIN; DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1, 1); COMMIT":             "routed[routers routers] not_atomic",
		"ALTER TABLE t ADD s serial; ALTER TABLE t_s_seq RENAME TO numbers":                  "atomic[shards coordinator] rewrite",
		"UPDATE t SET n = b.n FROM t b WHERE b.k = t.k AND b.id = t.id - 20":                 "atomic[shards]",
		"DO $$ BEGIN PERFORM FROM pg_constraint WHERE conrelid = 'u'::regclass; END $$":      "atomic[coordinator] reads_catalog",
		"DO $$ BEGIN PERFORM FROM information_schema.columns WHERE table_name = 't'; END $$": "atomic[coordinator] reads_catalog",
		"DO $$ BEGIN PERFORM FROM pg_type WHERE typname = 'e'; END $$":                       "atomic[coordinator]",
		"DO $$ BEGIN CREATE TYPE e AS ENUM (); END $$; ALTER TABLE t ADD s e":                "atomic[coordinator shards]",
		"-- migrate:up transaction:false\nALTER TABLE t ADD a int; ALTER TABLE t ADD b int":  "atomic[shards] atomic[shards] not_atomic",
	} {
		if plan := l.Plan(sql); outline(plan) != want || len(plan.Problems) > 0 {
			t.Errorf("%s\n got: %s %v\nwant: %s", sql, outline(plan), plan.Problems, want)
		}
	}

	plan := l.Plan("ALTER TABLE t ADD CHECK (n > 0) NOT VALID; COMMIT;\nALTER TABLE t VALIDATE CONSTRAINT t_n_check; COMMIT; CREATE INDEX ON t (n)")
	var got []string
	for _, step := range plan.Steps {
		st := step.Statements[0]
		got = append(got, fmt.Sprintf("%d %s, %s, %t %t, %d: %s", st.Line, st.Lock, st.Blocks, st.Scans, st.Bytes > 0, st.Placements, st.ShardSQL))
	}
	if want := []string{
		"1 ACCESS EXCLUSIVE, reads and writes, false false, 4: ALTER TABLE shardhelm_shard_1_0_1.t ADD CONSTRAINT t_n_check CHECK ((n > 0)) NOT VALID;",
		"2 SHARE UPDATE EXCLUSIVE, only vacuum and other schema changes, true true, 4: ALTER TABLE shardhelm_shard_1_0_1.t VALIDATE CONSTRAINT t_n_check;",
		"2 SHARE, writes, true true, 4: CREATE INDEX t_n_idx ON shardhelm_shard_1_0_1.t USING btree (n);",
	}; !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	// Backfills of one table share their locks, however many there are.
	const backfill = "DELETE FROM t WHERE id = 0;"
	needs := func(sql string) (all []string) {
		for _, check := range l.Plan(sql).Checks {
			all = append(all, fmt.Sprint(check.Need))
		}
		return all
	}
	if one, many := needs(backfill), needs(strings.Repeat(backfill, 3)); !slices.Equal(one, many) {
		t.Errorf("one backfill needs %v, and three need %v", one, many)
	}
	holder.Exec("ROLLBACK")
	l.Compare("plans")
}

func TestHazardsAreAcceptedByNameOrAvoided(t *testing.T) {
	l := lab.New(t, rig.Options{})
	const sql = "CREATE INDEX ON t (n); ALTER TABLE t DROP v"
	l.Post("/changes", lab.ChangeForm(sql, "accept", change.HazardDataLoss)).Want(http.StatusConflict, change.HazardBlockingIndex)
	l.Succeed("/changes", url.Values{"sql": {sql}, "accept": {change.HazardDataLoss, change.HazardBlockingIndex}})
	l.Twin.Exec(sql)

	for _, sql := range []string{"CREATE INDEX ON u (n)", "ALTER TABLE u ADD UNIQUE (k, v)", "ALTER TABLE u ADD any_r float8 NOT NULL DEFAULT random()", "REINDEX TABLE u"} {
		hazard := l.Plan(sql).Hazards[0]
		if slices.Contains(verdict.Codes(l.Plan(hazard.Safer).Hazards), hazard.Code) {
			t.Errorf("the safer form has the same hazard:\n%s", hazard.Safer)
		}
		l.Change(hazard.Safer)
		l.Twin.Exec(sql)
		l.Compare(hazard.Safer)
	}

	// What a script makes itself is no loss.
	l.Succeed("/changes", url.Values{"sql": {"CREATE TABLE a (x int); CREATE TABLE b AS TABLE a; COMMIT; DROP TABLE a, b"}, "accept": {change.HazardNotAtomic}})

	// A plan does not run the block, so only the job can see the rewrite.
	hidden := l.StartChange("DO $$ BEGIN CREATE DOMAIN big AS bigint; END $$; ALTER TABLE t ALTER n TYPE big", "accept", change.HazardDataLoss)
	lab.WantTexts(t, "an unforeseen hazard", l.Await(hidden, jobs.Failed).Error, change.HazardRewrite, "Nothing was changed")
	l.Compare("an unforeseen hazard")
}

func TestWhatShardsCannotKeepTrueIsRefusedByName(t *testing.T) {
	l := lab.New(t, rig.Options{})
	l.Prepare("CREATE TABLE local (id int PRIMARY KEY); CREATE TABLE far (k bigint PRIMARY KEY)")
	l.DistributeByK(2, "far")
	l.Prepare(`CREATE VIEW seen AS SELECT * FROM t;
		CREATE FUNCTION total() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT sum(n) FROM t';
		CREATE FUNCTION rekey() RETURNS void LANGUAGE sql AS 'UPDATE t SET k = k + 1';
		CREATE PROCEDURE batches() LANGUAGE plpgsql AS 'BEGIN DELETE FROM t; COMMIT; END'`)
	for _, refusal := range [][]string{
		{"ALTER TABLE t ADD c nosuchtype", "rejected", `Line 1, column 21: type "nosuchtype" does not exist (42704)`},
		{"ALTER TABLE t ADD c int;\nUPDATE t SET d = 1", "rejected", "Line 2, column 14"},
		{"CREATE INDEX IF NOT EXISTS t_pkey ON t (nothing)", "rejected", "42703"},
		{"SELECT 1;\n  ALTER TABLE t ADD", "syntax", "Line 2, column 20"},
		{"SELECT 1" + strings.Repeat("+1", 40_000), "too_deep"},
		{" \n", "empty"},
		{"ALTER TABLE t ADD email text UNIQUE", "unique_without_key", "(k, email)"},
		{"CREATE UNIQUE INDEX CONCURRENTLY ON t (lower(v))", "unique_without_key", "(k, lower(v))"},
		{"ALTER TABLE t ADD EXCLUDE (n WITH =)", "unique_without_key", "(k WITH =, n WITH =)"},
		{"ALTER TABLE t DROP k", "key_column"},
		{"ALTER TABLE t ALTER k TYPE int", "key_column"},
		{"ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES local", "foreign_key", "reference table"},
		{"ALTER TABLE t ADD FOREIGN KEY (k) REFERENCES far", "foreign_key", "not colocated"},
		{"ALTER TABLE u ADD FOREIGN KEY (id, k) REFERENCES t", "foreign_key", "must match key"},
		{"ALTER TABLE u ADD FOREIGN KEY (k, id) REFERENCES t ON DELETE SET NULL", "foreign_key", "change the key"},
		{"CREATE TABLE child (id bigint REFERENCES t (id))", "foreign_key", "public.t"},
		{"ALTER TABLE t ENABLE ROW LEVEL SECURITY", "row_security"},
		{"CREATE POLICY p ON t USING (true)", "row_security"},
		{"ALTER TABLE t SET UNLOGGED", "unsupported"},
		{"CREATE PUBLICATION p FOR TABLE t", "unsupported"},
		{"CREATE TRIGGER g AFTER INSERT ON t REFERENCING NEW TABLE AS n EXECUTE FUNCTION f()", "unsupported", "transition"},
		{"CREATE TABLE heir () INHERITS (t)", "inheritance"},
		{"BEGIN; SAVEPOINT a; ROLLBACK", "transaction_control"},
		{"BEGIN; ALTER TABLE t ADD c int", "transaction_control", "no COMMIT"},
		{"COPY t FROM stdin;\n1\t1\tit's\t1\n\\.\n", "copy_stdin"},
		{"DO $$ BEGIN IF true THEN ALTER TABLE t ADD c int; END IF; END $$", "router_alone", "ALTER TABLE t ADD c int;"},
		{"UPDATE t SET k = k + 1", script.QuirkKeyUpdate},
		{"INSERT INTO t VALUES (1, 1) ON CONFLICT (k, id) DO NOTHING", script.QuirkUpsert, "ON CONFLICT DO NOTHING"},
		{"DELETE FROM t WHERE ctid IN (SELECT ctid FROM t LIMIT 5)", "ctid"},
		{"CREATE TEMP TABLE x AS SELECT * FROM t; ALTER TABLE t ADD c int; UPDATE t SET c = x.n FROM x", "temporary_table"},
		{"UPDATE t SET n = total()", script.QuirkOwnWrites, "calls total"},
		{"CREATE VIEW more AS TABLE seen; INSERT INTO t SELECT k + 1, id + 500 FROM more", script.QuirkOwnWrites, "old_more"},
		{"WITH gone AS (DELETE FROM t RETURNING *) INSERT INTO t SELECT k + 1, id FROM gone", script.QuirkOwnWrites, "second write"},
		{"DO $$ BEGIN INSERT INTO t SELECT k + 1, id + 500 FROM t; END $$", script.QuirkOwnWrites, "DO block"},
		{"DO $$ BEGIN DELETE FROM t WHERE ctid NOT IN (SELECT min(ctid) FROM t GROUP BY v); END $$", "ctid"},
		{"DO $$ BEGIN EXECUTE 'INSERT INTO t VALUES (1, 1) ON CONFLICT (k, id) DO UPDATE SET n = 1'; END $$", script.QuirkUpsert},
		{"DO $$ BEGIN MERGE INTO u USING t ON u.id = t.id WHEN MATCHED THEN DELETE; END $$", script.QuirkMerge},
		{"SELECT rekey()", script.QuirkKeyUpdate, "function rekey"},
		{"DO $$ BEGIN PERFORM rekey(); END $$", script.QuirkKeyUpdate, "function rekey"},
		{"DO $$ BEGIN EXECUTE 'ALTER TABLE u ADD FOREIGN KEY (k, id) REFERENCES t'; EXCEPTION WHEN others THEN NULL; END $$", "router_alone", "public.u"},
		{"DO $$ DECLARE c text; BEGIN EXECUTE format('ALTER TABLE %I DROP CONSTRAINT %I', 'u', c); END $$", "router_alone", "public.u"},
		{"ALTER TABLE t ADD c int; DO $$ BEGIN UPDATE t SET c = n; COMMIT; END $$", "transaction_control", "DO block"},
		{"CALL batches()", "transaction_control", "batches"},
		{"ALTER TABLE t ADD c int; INSERT INTO t VALUES (1, 900); ALTER TABLE nosuch ADD c int", "rejected", "42P01"},
		{"ALTER TABLE t ADD c int; COMMIT; DELETE FROM nosuch", "rejected", "nosuch"},
		{"BEGIN; SET CONSTRAINTS ALL DEFERRED; INSERT INTO u VALUES (1, 500); COMMIT", "set_constraints"},
		{"INSERT INTO u VALUES (1, 500); SET CONSTRAINTS ALL IMMEDIATE", "set_constraints"},
		{"ALTER TABLE u ADD CONSTRAINT fk FOREIGN KEY (k, id) REFERENCES t DEFERRABLE; SET CONSTRAINTS fk DEFERRED; INSERT INTO u VALUES (1, 500)", "set_constraints"},
		{"DELETE FROM shardhelm.tables", "hidden_schema"},
		{"SET shardhelm.copies = off", "setting"},
	} {
		l.Refuses(refusal[0], refusal[1], refusal[2:]...)
	}
	l.Upload("/changes", nil, "big.sql", make([]byte, script.MaxBytes+1)).Want(http.StatusRequestEntityTooLarge)
	l.Post("/changes", lab.ChangeForm("SELECT 1", "lock_timeout", "soon")).Refused("bad_field")
	l.Coordinator.Want("0", "SELECT count(*) FROM shardhelm.jobs WHERE kind = $1", change.Kind)

	l.Alike(l.Refuses("ALTER TABLE t ADD email text UNIQUE", "unique_without_key").Fix)
	for _, sql := range []string{
		"UPDATE t SET n = (SELECT sum(b.n) FROM t b WHERE b.id <= t.id AND b.id > t.id - 3)",
		"INSERT INTO t SELECT k + 1, id + 1000, v, n FROM seen",
		"DELETE FROM t WHERE n > (SELECT avg(b.n) FROM t b WHERE b.id % 3 = t.id % 3)",
		"UPDATE t SET k = k + 1 WHERE n < 30",
		"INSERT INTO u (k, id, n) VALUES (1, 1, 5) ON CONFLICT (k, id) DO UPDATE SET n = u.n + excluded.n",
		"MERGE INTO u USING t ON (u.k, u.id) = (t.k, t.id) WHEN MATCHED THEN UPDATE SET n = 0 WHEN NOT MATCHED THEN INSERT (k, id) VALUES (t.k, t.id)",
	} {
		l.Change(l.Plan(sql).Problems[0].Fix)
		l.Twin.Exec(sql)
		l.Compare("the rewrite of " + sql)
	}

	l.Fails("DO $$ BEGIN EXECUTE 'ALTER TABLE ' || lower('T') || ' ADD c int'; END $$", "public.t (column c) without its shards")
	l.Prepare("CREATE FUNCTION drop_it() RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'DROP TABLE ' || lower('U'); END $$")
	l.Fails("SELECT drop_it()", "without its shards")
	l.Fails("ALTER TABLE t ADD c int; DO $$ BEGIN EXECUTE 'DELETE FROM ' || 'u'; END $$", "Put COMMIT")
}

func TestNoCascadeSkipsATrigger(t *testing.T) {
	l := lab.New(t, rig.Options{})
	l.Prepare("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
	const (
		code    = "foreign_key_action"
		cascade = "ALTER TABLE u ADD CONSTRAINT fk FOREIGN KEY (k, id) REFERENCES t ON DELETE CASCADE;"
		trigger = "CREATE TRIGGER g AFTER DELETE ON u FOR EACH ROW EXECUTE FUNCTION f();"
	)
	l.Refuses(cascade+trigger, code, "fk", "public.u")
	l.Refuses(trigger+cascade, code)
	l.Alike(trigger)
	l.Refuses(cascade, code)
	l.Alike("ALTER TABLE u DISABLE TRIGGER g", "CREATE TRIGGER h AFTER UPDATE ON u FOR EACH ROW EXECUTE FUNCTION f();"+cascade)
	l.Refuses("ALTER TABLE u ENABLE TRIGGER g", code, "triggers do not fire")
	l.Refuses("ALTER TRIGGER g ON u RENAME TO i; "+block("ALTER TABLE u ENABLE TRIGGER i"), code)
	l.Refuses("DO $$ BEGIN CREATE TRIGGER i BEFORE DELETE ON u FOR EACH ROW EXECUTE FUNCTION f(); END $$", code)

	// A plan follows what the script has done to the triggers so far.
	const onTruncate = "CREATE TRIGGER g AFTER TRUNCATE ON t EXECUTE FUNCTION f();"
	l.Alike("ALTER TABLE u DROP CONSTRAINT fk, ENABLE TRIGGER g")
	l.Refuses(onTruncate+"TRUNCATE t", "trigger_skipped")
	l.Refuses("DROP TRIGGER h ON u; DROP FUNCTION IF EXISTS f(int) CASCADE;"+cascade, code)
	l.Alike(onTruncate)
	for _, sql := range []string{
		"ALTER TABLE u DISABLE TRIGGER USER;" + cascade,
		"ALTER TRIGGER g ON u RENAME TO i; DROP TRIGGER i ON u;" + cascade,
		"CREATE OR REPLACE TRIGGER g AFTER INSERT ON u FOR EACH ROW EXECUTE FUNCTION f();" + cascade,
		"ALTER FUNCTION f RENAME TO e; DROP FUNCTION e CASCADE; TRUNCATE t;" + cascade,
		block("DROP TRIGGER g ON u") + ";" + cascade,
		"ALTER TABLE t DISABLE TRIGGER g; TRUNCATE t; ALTER TABLE t ENABLE TRIGGER g",
	} {
		if problems := l.Plan(sql).Problems; len(problems) > 0 {
			t.Errorf("%s\n%v", sql, problems)
		}
	}
	l.Alike("DROP TRIGGER g ON u;"+cascade, "DROP FUNCTION f CASCADE; TRUNCATE t, u")
}

func TestTooLittleCapacityIsRefusedUpFront(t *testing.T) {
	l := lab.NewEmpty(t, rig.Options{Workers: 1, WorkerSettings: localpg.Settings{"max_connections": "20", "max_prepared_transactions": "2"}})
	l.Prepare(lab.Tables)
	l.DistributeByK(256, "t")
	worker := l.Workers[0]
	l.Twin.Exec("CREATE INDEX ON t (n)")
	l.Await(l.StartChange("CREATE INDEX ON t (n)", "lanes", "16"), jobs.Succeeded)
	l.Compare("an index on two lanes")

	restart := func(settings localpg.Settings) {
		if err := worker.Server.Restart(t.Context(), settings); err != nil {
			t.Fatal(err)
		}
		rig.Eventually(t, "the console reaches the worker", func() bool { return len(l.Plan("ALTER TABLE t ADD c int").Checks) > 3 })
	}
	restart(localpg.Settings{"max_prepared_transactions": "0"})
	l.Refuses("ALTER TABLE t ADD c int", "prepared_transactions", "worker-1", "max_prepared_transactions", "need 1, have 0")
	restart(localpg.Settings{"max_prepared_transactions": "2", "max_locks_per_transaction": "10"})
	l.Refuses("ALTER TABLE t ALTER v TYPE int USING 1", "lock_table", "worker-1", "max_locks_per_transaction", "need", "have")
	worker.Server.Stop()
	l.Refuses("ALTER TABLE t ADD c int", "node_unreachable", "worker-1")
	l.Change("CREATE TABLE needs_no_worker ()")
}

func TestDDLSentStraightToARouterIsStopped(t *testing.T) {
	l := lab.New(t, rig.Options{Superuser: true})
	stopped := func(statements ...string) {
		for _, sql := range statements {
			if err := l.Owner.Try(sql); err == nil || !strings.Contains(err.Error(), "distributed by Shardhelm") {
				t.Errorf("%s: %v", sql, err)
			}
		}
	}
	stopped("ALTER TABLE t ADD c int", "CREATE INDEX ON t (n)", "ALTER TABLE t RENAME v TO w", "DROP TABLE u")
	l.Prepare("CREATE TABLE local (a int); COMMENT ON TABLE t IS 'free'; GRANT SELECT ON t TO app")
	l.Alike("ALTER TABLE t ALTER v TYPE int USING v::int; CREATE INDEX ON t (n); DROP TABLE u")
	stopped("ALTER TABLE t DROP v")
}
