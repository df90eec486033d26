package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// migrator is a client of a gateway that takes the owner's DDL.
type migrator struct {
	*rawClient
	notices []string
}

func (m *migrator) read() (lines []string) {
	m.t.Helper()
	for _, line := range m.answer("") {
		if strings.HasPrefix(line, "NOTICE") {
			m.notices = append(m.notices, line)
		} else {
			lines = append(lines, line)
		}
	}
	return lines
}

// want sends a query string, and wants each line of the answer, notices apart, to hold its text.
func (m *migrator) want(sql string, texts ...string) {
	m.t.Helper()
	m.sent, m.notices = sql, nil
	m.send(&pgproto3.Query{String: sql})
	m.wantAnswer(texts...)
}

func (m *migrator) wantAnswer(texts ...string) {
	m.t.Helper()
	if got := m.read(); !slices.EqualFunc(got, texts, strings.Contains) {
		m.t.Errorf("%s\ngave: %s\nwant: %s", m.sent, strings.Join(got, "\n      "), strings.Join(texts, "\n      "))
	}
}

func (m *migrator) wantNotice(texts ...string) {
	m.t.Helper()
	lab.WantTexts(m.t, m.sent, strings.Join(m.notices, "\n"), texts...)
}

// awaitNotice sends a query string, and reads up to a notice.
func (m *migrator) awaitNotice(sql, text string) {
	m.t.Helper()
	m.sent = sql
	m.send(&pgproto3.Query{String: sql})
	for _, line := m.receive(); !strings.Contains(line, text); _, line = m.receive() {
		if !strings.HasPrefix(line, "NOTICE") {
			m.t.Fatalf("%s\ngave: %s", sql, line)
		}
	}
}

func TestAMigrationRolesDDLRunsAsAJob(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{Flags: []string{"--migration-role", rig.OwnerRole, "--migration-role", "stranger"}})
	connect := func(t *testing.T, role string) *migrator {
		t.Helper()
		return &migrator{rawClient: dialRaw(t, s.second.URLFor(role))}
	}
	jobCount := func() int { return s.Coordinator.Int("SELECT count(*) FROM shardhelm.jobs") }

	t.Run("tags and errors", func(t *testing.T) {
		m := connect(t, rig.OwnerRole)
		before := jobCount()
		m.want("CREATE TABLE own (k int); CREATE INDEX ON own (k); CREATE TEMP TABLE t (k int); CREATE INDEX ON t (k); DROP TABLE t",
			"CREATE TABLE", "CREATE INDEX", "CREATE TABLE", "CREATE INDEX", "DROP TABLE", "ready I")
		m.want("CREATE INDEX CONCURRENTLY ON own (k)", "CREATE INDEX", "ready I")
		m.want("-- migrate:down\nALTER TABLE t ADD c text; UPDATE t SET c = 'a\r\nb'; CREATE TYPE e AS ENUM ('a'); ALTER TABLE t ADD e e; SET work_mem = '5MB'; SELECT 1 + 1",
			"ALTER TABLE", "UPDATE 2", "CREATE TYPE", "ALTER TABLE", "SET", "rows are not returned", "SELECT 1", "ready I")
		if made := jobCount() - before; made != 1 {
			t.Errorf("%d jobs were made", made)
		}
		s.Coordinator.Want("owner|owner", "SELECT created_by, (SELECT typowner::regrole FROM pg_type WHERE typname = 'e') FROM shardhelm.jobs ORDER BY id DESC LIMIT 1")
		s.Pages().Get("/history").Want(http.StatusOK, "ALTER TABLE t ADD c text")
		m.want("SELECT length(c), current_setting('work_mem') FROM t WHERE k = "+s.here, "columns", `"4" "5MB"`, "SELECT 1", "ready I")
		m.want("ALTER TYPE e ADD VALUE 'b'", "ALTER TYPE", "ready I")
		m.want("UPDATE t SET e = 'b'", "UPDATE 2", "ready I")

		m.want("SELECT 'é';\n ALTER TABLE t ADD d nosuchtype", `ERROR 42704 type "nosuchtype" does not exist | detail "" hint "" at 34`, "ready I")
		m.want("ALTER TABLE t ADD CONSTRAINT low CHECK (n < 0)", `23514 check constraint "low" of relation "t" is violated by some row`, "ready I")
		m.want("ALTER TABLE t ADD UNIQUE (n)", "0A000 Line 1: each shard", "ready I")
		m.want("CREATE INDEX by_n ON t (n)", "55000 this change has hazards that shardhelm.accept does not accept: blocking_index", "ready I")
		m.want("SET shardhelm.accept = 'data_loss, blocking_index'; CREATE INDEX by_n ON t (n)", "SET", "CREATE INDEX", "ready I")

		for _, sql := range []string{"DROP INDEX CONCURRENTLY by_n", "CREATE INDEX CONCURRENTLY ON own (k)"} {
			m.sent = sql
			m.send(&pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}, &pgproto3.Sync{})
			m.wantAnswer("ParseComplete", "BindComplete", "NoData", "tag "+strings.Join(strings.Fields(sql)[:2], " "), "ready I")
		}
		rig.WantDrift(t, s.Cluster)
	})

	t.Run("an open transaction", func(t *testing.T) {
		m := connect(t, rig.OwnerRole)
		m.want("BEGIN; INSERT INTO own VALUES (1)", "BEGIN", "INSERT 0 1", "ready T")
		m.want("ALTER TABLE t DROP c", "data_loss", "ready E")
		m.want("ROLLBACK; BEGIN; CREATE TABLE child (id serial PRIMARY KEY, k int, parent int)", "ROLLBACK", "BEGIN", "CREATE TABLE", "ready T")
		const refer = "ALTER TABLE child ADD FOREIGN KEY (k, parent) REFERENCES t"
		m.want(refer, "joins_family", "ready E")
		m.want("ROLLBACK", "ROLLBACK", "ready I")
		s.Owner.Want("0|NULL", "SELECT count(*), to_regclass('child') FROM own")

		m.want("BEGIN; SET LOCAL shardhelm.accept = 'all'; SET LOCAL app.tenant = '7'; SAVEPOINT a; INSERT INTO own VALUES (1); UPDATE t SET n = 1;"+
			"CREATE TABLE child (id serial PRIMARY KEY, k int, parent int, slug text)", "BEGIN", "SET", "SET", "SAVEPOINT", "INSERT", "UPDATE 2", "CREATE TABLE", "ready T")
		m.want(refer, "ALTER TABLE", "ready T")
		m.wantNotice("the open transaction has been committed", "PRIMARY KEY (id, k)")
		m.want("CREATE UNIQUE INDEX ON child (slug)", "CREATE INDEX", "ready T")
		m.wantNotice("lost_uniqueness")
		m.want("INSERT INTO own VALUES (2); INSERT INTO child (k, parent) VALUES ("+s.here+", 1); SHOW app.tenant; ROLLBACK TO a; RELEASE a; COMMIT; SHOW app.tenant",
			"INSERT", "INSERT", "columns", `"7"`, "SHOW", "ROLLBACK", "RELEASE", "COMMIT", "columns", `""`, "SHOW", "ready I")
		s.Owner.Want("1|2|0|owner", "SELECT (SELECT sum(k) FROM own), (SELECT sum(n) FROM t), (SELECT count(*) FROM child), relowner::regrole FROM pg_class WHERE oid = 'child'::regclass")

		m.want("BEGIN", "BEGIN", "ready T")
		m.want("ALTER TABLE t ALTER c SET NOT NULL, ADD CHECK (n = 0)", "23514", "ready E")
		m.want("ROLLBACK; BEGIN READ ONLY", "ROLLBACK", "BEGIN", "ready T")
		m.want("ALTER TABLE t ADD d int", pgerrcode.ReadOnlySQLTransaction, "ready E")
	})

	t.Run("the session's state", func(t *testing.T) {
		m := connect(t, rig.OwnerRole)
		m.want("SET shardhelm.accept = 'all'; SET app.region = 'eu'; CREATE TEMP TABLE own (k int)", "SET", "SET", "CREATE TABLE", "ready I")
		m.want("ALTER TABLE t ADD x int; DELETE FROM Own", "0A000 this runs as a job, which cannot see the session's temporary own", "ready I")
		m.want("ALTER TABLE t ADD x text; UPDATE t SET x = current_setting('app.region', true)", "ALTER TABLE", "UPDATE 2", "ready I")
		s.Owner.Want("2", "SELECT count(*) FROM t WHERE x = 'eu'")
		m.want("RESET shardhelm.accept; ALTER TABLE t DROP x", "data_loss", "ready I")
		m.want("BEGIN", "BEGIN", "ready T")
		m.want("SET LOCAL work_mem = '6MB'; ALTER TABLE t DROP x", "SET", "ALTER TABLE", "ready T")
		m.want("SHOW work_mem; COMMIT", "columns", `"6MB"`, "SHOW", "COMMIT", "ready I")

		m.want("CREATE TABLE note (k int, child int REFERENCES child)", "CREATE TABLE", "ready I")
		m.want("INSERT INTO note (child) VALUES (1)", "note_child_fkey_nulls", "ready I")
		m.want("ALTER TABLE note DROP CONSTRAINT note_child_fkey", "ALTER TABLE", "ready I")
		m.want("INSERT INTO note (child) VALUES (1)", "INSERT 0 1", "ready I")
		m.want("DROP TABLE note", "DROP TABLE", "ready I")
	})

	t.Run("the catalog shows the keys", func(*testing.T) {
		const sql = `SELECT pg_get_constraintdef(k.oid), k.confrelid::regclass, (SELECT bool_and(indisvalid) FROM pg_index WHERE indrelid = k.conrelid)
			FROM pg_constraint k WHERE k.conrelid = $1::regclass AND contype = 'f'`
		s.first.As(rig.OwnerRole).Want("FOREIGN KEY (k, parent) REFERENCES t(k, id)|t|t", sql, "child")
	})

	t.Run("waiting", func(t *testing.T) {
		blocker := s.client(0)
		blocker.Exec("BEGIN; SELECT FROM t")
		m := connect(t, rig.OwnerRole)
		m.awaitNotice("ALTER TABLE t ADD d int", fmt.Sprintf("which session %s (role app", blocker.Text("SELECT pg_backend_pid()")))
		sendCancel(t, s.first.Address, &m.key)
		m.wantAnswer("57014 canceling statement due to user request", "ready I")
		m.want("SET lock_timeout = '50ms'; SET statement_timeout = '1min'", "SET", "SET", "ready I")
		m.want("ALTER TABLE t ADD d int", pgerrcode.LockNotAvailable, "ready I")
		m.want("RESET lock_timeout; SET statement_timeout = '2s'", "RESET", "SET", "ready I")
		m.want("ALTER TABLE t ADD d int", "57014 canceling statement due to statement timeout", "ready I")

		gone := connect(t, rig.OwnerRole)
		gone.awaitNotice("ALTER TABLE t ADD d int", "(role app")
		_ = gone.conn.Close()
		s.Await(int64(s.Coordinator.Int("SELECT max(id) FROM shardhelm.jobs")), jobs.Canceled)

		m = connect(t, rig.OwnerRole)
		m.awaitNotice("ALTER TABLE t ADD d int", "(role app")
		blocker.Exec("COMMIT")
		m.wantAnswer("ALTER TABLE", "ready I")
	})

	t.Run("other roles", func(t *testing.T) {
		m := connect(t, rig.AppRole)
		for _, sql := range []string{"ALTER TABLE t ADD x int", "DROP TABLE t", "SELECT 1; CREATE TABLE x (k int, id int, FOREIGN KEY (k, id) REFERENCES t)", "DROP TYPE e CASCADE"} {
			m.want(sql, "only in the Shardhelm console", "ready I")
		}
		s.Coordinator.Exec("DROP ROLE IF EXISTS stranger; CREATE ROLE stranger LOGIN PASSWORD '" + rig.Password + "'")
		m = connect(t, "stranger")
		m.want("ALTER TABLE t ADD x int", "GRANT stranger TO console", "ready I")
		s.Coordinator.Exec("GRANT stranger TO console")
		m.want("ALTER TABLE t ADD x int", "42501 must be owner of table t", "ready I")
		m.want("SET ROLE owner; ALTER TABLE t ADD x int", `42501 permission denied to set role "owner"`, "ready I")
		m.want("RESET ROLE; DROP TABLE child", "42501 must be owner of table child", "ready I")
		m.want("SET shardhelm.accept = 'all'; UPDATE t SET n = 5; GRANT SELECT ON t TO stranger", "42501 permission denied for table t", "ready I")
	})

	t.Run("approval and a console that is away", func(t *testing.T) {
		s.AddFlags("--require-approval")
		s.StopConsole()
		m := connect(t, rig.OwnerRole)
		m.awaitNotice("SET shardhelm.accept = 'all'; ALTER TABLE t DROP d", "Waiting for a console")
		s.StartConsole()
		m.wantAnswer("another operator has approved", "ready I")
		m.want("ALTER TABLE t ADD x int", "ALTER TABLE", "ready I")
	})
}
