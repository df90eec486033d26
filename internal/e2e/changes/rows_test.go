package changes

import (
	"net/url"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

func block(statements string) string {
	return "DO $$ DECLARE r record; BEGIN " + statements + "; END $$"
}

func TestReadsThatARouterGetsWrongAreRefused(t *testing.T) {
	l := lab.New(t, rig.Options{})
	l.Prepare(`CREATE TABLE local AS SELECT 1 AS id;
		CREATE FUNCTION sample() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM t TABLESAMPLE bernoulli(0)';
		CREATE FUNCTION copy_of(k bigint, id bigint) RETURNS int LANGUAGE sql AS 'INSERT INTO t VALUES (k + 1, id + 1000) RETURNING 1'`)
	const sampled, copies = "SELECT * FROM t TABLESAMPLE bernoulli(0)", "INSERT INTO t VALUES (r.k + 1, r.id + 1000)"
	for _, refusal := range [][]string{
		{sampled, script.QuirkTableSample, "random()"},
		{"CREATE TABLE x AS " + sampled, script.QuirkTableSample},
		{"CREATE MATERIALIZED VIEW x AS " + sampled, script.QuirkTableSample},
		{"CREATE VIEW x AS " + sampled, script.QuirkTableSample},
		{"CREATE FUNCTION x() RETURNS SETOF t BEGIN ATOMIC " + sampled + "; END", script.QuirkTableSample},
		{"INSERT INTO u " + sampled, script.QuirkTableSample},
		{block("CREATE VIEW x AS " + sampled), script.QuirkTableSample},
		{block("CREATE TABLE x AS " + sampled), script.QuirkTableSample, "DO block"},
		{"SELECT sample()", script.QuirkTableSample, "function sample"},
		{"CREATE VIEW x AS SELECT sample()", script.QuirkTableSample, "function sample"},
		{"CREATE RULE x AS ON INSERT TO local DO ALSO DELETE FROM u WHERE id IN (SELECT id FROM t TABLESAMPLE bernoulli(0))", script.QuirkTableSample},
		{"CREATE VIEW x AS SELECT * FROM ONLY t", script.QuirkOnly},
		{"CREATE TABLE x AS SELECT * FROM ONLY t", script.QuirkOnly},
		{block("SELECT count(*) INTO r FROM ONLY t"), script.QuirkOnly},
		{"CREATE VIEW x AS SELECT ctid AS place FROM t", script.QuirkSystemColumn},
		{"CREATE TABLE x AS SELECT a.xmin AS version FROM t a", script.QuirkSystemColumn},
		{"DECLARE c CURSOR FOR SELECT * FROM t FOR UPDATE; FETCH c; DELETE FROM t WHERE CURRENT OF c", script.QuirkCurrentOf},
		{"DECLARE c CURSOR FOR SELECT * FROM t; INSERT INTO t VALUES (1, 1000); FETCH ALL c", "open_cursor"},
		{block("FOR r IN SELECT * FROM t LOOP " + copies + "; END LOOP"), "open_cursor", "DO block"},
		{block("FOR r IN EXECUTE 'TABLE t' LOOP FOR i IN 1..1 LOOP NULL; END LOOP; r.n := copy_of(r.k, r.id); END LOOP"), "open_cursor"},
		{"DO $$ DECLARE r record; c CURSOR FOR SELECT * FROM t; BEGIN OPEN c; FETCH c INTO r; " + copies + "; END $$", "open_cursor"},
		{"SELECT copy_of(k, id) FROM t", "open_cursor"},
		{"CREATE PUBLICATION p FOR ALL TABLES", "unsupported", "public.t"},
		{"CREATE PUBLICATION p FOR TABLES IN SCHEMA CURRENT_SCHEMA", "unsupported", "public.t"},
		{"CREATE PUBLICATION p; ALTER PUBLICATION p ADD TABLES IN SCHEMA public", "unsupported", "public.t"},
	} {
		l.Refuses(refusal[0], refusal[1], refusal[2:]...)
	}
	l.Alike(
		"CREATE VIEW versions AS SELECT l.xmin AS version FROM ONLY local l JOIN t USING (id); SELECT * FROM local TABLESAMPLE system(1), t",
		block("FOR r IN SELECT * FROM t LOOP UPDATE t SET n = n + 1 WHERE (k, id) = (r.k, r.id); END LOOP; INSERT INTO t VALUES (1, 5000)"),
		block("FOR r IN SELECT * FROM t WHERE id > 60 LOOP INSERT INTO u VALUES (r.k, r.id); END LOOP"),
		block("FOR r IN SELECT * FROM t ORDER BY id LOOP "+copies+"; END LOOP"),
		block("FOR r IN SELECT * FROM t WHERE id = 7 LIMIT 1 LOOP INSERT INTO t VALUES (r.k, 9999); END LOOP"),
		"UPDATE t SET n = 0 WHERE id IN (SELECT id FROM u ORDER BY id LIMIT 3 FOR UPDATE)",
	)
}

func TestFunctionsSeeTheRowsThatAnInsertHasWritten(t *testing.T) {
	l := lab.New(t, rig.Options{})
	l.Prepare(`CREATE FUNCTION next_id(bigint) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT max(id) + 1 FROM u WHERE k = $1); END';
		CREATE FUNCTION nested() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN next_id(1); END';
		CREATE FUNCTION atomic_id() RETURNS bigint BEGIN ATOMIC SELECT max(id) + 1 FROM u; END;
		CREATE FUNCTION total() RETURNS bigint STABLE BEGIN ATOMIC SELECT sum(n) FROM u; END;
		CREATE FUNCTION shifted() RETURNS SETOF u LANGUAGE plpgsql AS 'BEGIN RETURN QUERY SELECT k + 1, id + 5000, v, n FROM u; END'`)
	const code, thrice = "batched_insert", " FROM generate_series(1, 3)"
	for _, refusal := range [][]string{
		{"INSERT INTO u SELECT 1, next_id(1)" + thrice, code, "next_id", "RETURNING"},
		{"INSERT INTO u SELECT 1, next_id(1), generate_series(1, 3)", code},
		{"INSERT INTO u VALUES (1, nested()), (1, nested())", code, "nested"},
		{"INSERT INTO u SELECT 1, atomic_id()" + thrice, code},
		{"CREATE FUNCTION f() RETURNS bigint RETURN (SELECT max(id) + 1 FROM u); INSERT INTO u SELECT 1, f()" + thrice, code},
		{"ALTER TABLE u ALTER id SET DEFAULT nested(); INSERT INTO u (k) VALUES (1), (1)", code},
		{block("INSERT INTO u SELECT 1, next_id(1)" + thrice), code, "DO block"},
		{"UPDATE u SET n = total()", script.QuirkOwnWrites, "calls total"},
	} {
		l.Refuses(refusal[0], refusal[1], refusal[2:]...)
	}
	l.Alike(
		"INSERT INTO u VALUES (1, next_id(1)); INSERT INTO u SELECT 1, nested()",
		"INSERT INTO u SELECT 1, next_id(1)"+thrice+" RETURNING 1",
		"INSERT INTO t SELECT i, next_id(1) + 1000 FROM generate_series(1, 3) i",
		"INSERT INTO u SELECT * FROM shifted()",
		`CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		 CREATE TRIGGER keep BEFORE INSERT ON u FOR EACH ROW EXECUTE FUNCTION keep(); INSERT INTO u SELECT 1, next_id(1)`+thrice,
	)
}

func TestWritesWhoseForeignKeyActionsComeBackMissNoRow(t *testing.T) {
	l := lab.NewEmpty(t, rig.Options{})
	l.Prepare(`CREATE TABLE tree (k int, id int, parent int, PRIMARY KEY (k, id), FOREIGN KEY (k, parent) REFERENCES tree ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE chain (LIKE tree INCLUDING ALL, FOREIGN KEY (k, parent) REFERENCES chain ON DELETE SET NULL (parent));
		CREATE TABLE ring (LIKE tree INCLUDING ALL); CREATE TABLE link (LIKE tree INCLUDING ALL);
		INSERT INTO tree SELECT k, id, nullif(id - 1, 0) FROM generate_series(1, 8) k, generate_series(1, 3) id; INSERT INTO chain TABLE tree;
		ALTER TABLE ring ADD FOREIGN KEY (k, parent) REFERENCES link ON DELETE CASCADE; ALTER TABLE link ADD FOREIGN KEY (k, parent) REFERENCES ring ON DELETE CASCADE;
		CREATE TABLE doomed AS SELECT k, id FROM tree WHERE k = 1; CREATE TABLE archive (LIKE tree)`)
	l.DistributeByK(lab.Shards, "tree", "chain", "ring", "link")
	const code, joined = "cascade_cycle", " x USING doomed d WHERE (x.k, x.id) = (d.k, d.id)"
	archived := func(sql string) string {
		return "WITH gone AS (" + sql + " RETURNING x.*) INSERT INTO archive TABLE gone"
	}
	missing := []string{"DELETE FROM chain" + joined, "UPDATE tree x SET id = x.id + 10 FROM doomed d WHERE (x.k, x.id) = (d.k, d.id)"}
	for _, sql := range append(missing, archived("DELETE FROM tree"+joined), archived("DELETE FROM ring"+joined), block("DELETE FROM chain"+joined)) {
		l.Refuses(sql, code)
	}
	// These are the rows that an application would miss.
	app := l.Owner.Session()
	for _, sql := range missing {
		app.Exec("BEGIN; SET LOCAL enable_hashjoin = off")
		if written := len(app.Rows(sql + " RETURNING 1")); written >= 3 {
			t.Errorf("%s\nwrote %d rows through the router, and so need not be refused", sql, written)
		}
		app.Exec("ROLLBACK")
	}
	l.Alike(
		"DELETE FROM tree"+joined,
		archived("DELETE FROM tree x WHERE k = 2 AND id IN (1, 2, 3)"),
		block("DELETE FROM chain WHERE k = 2 AND id < 3; UPDATE tree SET id = id + 10 WHERE k = 3"),
		block("FOR r IN SELECT * FROM doomed LOOP DELETE FROM chain WHERE k = r.k AND id = r.id; END LOOP"),
		"DELETE FROM chain WHERE abs(k) = 4 AND id < 3",
		"UPDATE chain x SET parent = NULL FROM doomed d WHERE x.id = d.id",
	)
}

func TestChangesRefuseTheForeignKeysThatDistributionDoes(t *testing.T) {
	l := lab.New(t, rig.Options{})
	l.Prepare("CREATE TABLE kinds (id bigint PRIMARY KEY); INSERT INTO kinds SELECT generate_series(0, 200)")
	l.Succeed("/references", url.Values{"table": {"kinds"}, "accept": {verdict.AcceptAll}})
	l.Refuses("ALTER TABLE u ADD FOREIGN KEY (k) REFERENCES kinds ON UPDATE CASCADE", "foreign_key_action", "wrong shard")
	l.Alike("ALTER TABLE u ADD CONSTRAINT kind FOREIGN KEY (id) REFERENCES kinds ON UPDATE CASCADE, ADD FOREIGN KEY (k, id) REFERENCES t ON UPDATE CASCADE")
	l.Refuses("ALTER TABLE u ALTER CONSTRAINT kind DEFERRABLE INITIALLY DEFERRED", "foreign_key", "INITIALLY DEFERRED")
	l.Alike(l.Refuses(block("TRUNCATE u, kinds"), "router_alone", "public.kinds").Fix, block("TRUNCATE t, u"))
}
