package distribution

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestDistributedTablesEqualTheirTwinsUnderLoad(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(2000, "t", "u")
	load := rig.StartLoad(c.App, rig.LoadOptions{Tables: []string{"t", "u"}, Rows: 2000, Seed: 1, MoveKeys: true})
	id := c.StartStreaming("table", "t", "key", "k", "table", "u", "key", "k", "shards", "6")
	load.Await(300)
	c.CutOver(id)
	load.Await(100)
	load.Stop()
	c.EqualTwins("t", "u")
	c.OnRightShards("t", "k")
	c.Tidy()
}

// Each case's table t is filled before the copy, changed while changes stream, and changed again through the router.
var exactCases = map[string]struct{ create, stream, after string }{
	"toasted values": {
		create: `CREATE TABLE t (k bigint, id bigint, v text, n int, PRIMARY KEY (k, id)); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
			INSERT INTO t SELECT i, i, repeat(md5(i::text), 1000) FROM generate_series(1, 20) i`,
		stream: `UPDATE t SET n = 1; UPDATE t SET k = k + 100 WHERE id > 5;
			INSERT INTO t VALUES (50, 50, repeat('xy', 20000)); UPDATE t SET n = 2, k = 51 WHERE id = 50`,
		after: "UPDATE t SET n = 3, k = k",
	},
	"awkward values in binary": {
		create: `CREATE TABLE t (k int, j jsonb, at timestamptz, f float8, x numeric, s text, b bytea, r int8range, a text[], i interval);
			CREATE VIEW awkward AS VALUES ('{"n": 9007199254740993}'::jsonb, '-infinity'::timestamptz, 'NaN'::float8, 1e-30, '', '\x00ff'::bytea, '[1,5)'::int8range, '{NULL,""}'::text[], '-1 mon 2 days'::interval),
				(NULL, '0044-03-15 BC', 0.1::float8 + 0.2, 'NaN', NULL, '', 'empty', '{}', NULL), ('null', 'infinity', '-0', 1.500, E'a\tb\\N\n', NULL, NULL, NULL, '0');
			INSERT INTO t SELECT nullif(i, 3), awkward.* FROM generate_series(1, 5) i, awkward`,
		stream: "INSERT INTO t SELECT nullif(i, 13), awkward.* FROM generate_series(11, 15) i, awkward; UPDATE t SET k = k + 1 WHERE k < 5 OR k IS NULL; DELETE FROM t WHERE k = 12",
	},
	"the application's own types, as text": {
		create: `CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE pair AS (m mood, s text); CREATE DOMAIN small AS int CHECK (VALUE < 100);
			CREATE TYPE span AS RANGE (subtype = float8);
			CREATE TABLE t (moods mood[], p pair, k text, d small, r span, m mood NOT NULL, UNIQUE (k, m));
			INSERT INTO t VALUES ('{sad,NULL}', ('ok', E'a\tb'), E'tab\there\\', 1, '[0.5,1)', 'ok'), (NULL, (NULL, NULL), NULL, NULL, NULL, 'sad'), ('{}', NULL, '\N', 2, 'empty', 'ok')`,
		stream: "INSERT INTO t SELECT moods, p, k || 'é', d, r, m FROM t; UPDATE t SET d = 5; DELETE FROM t WHERE k = '\\N'",
	},
	"equal rows and no key": {
		create: `CREATE TABLE t (k int, n int, j json, p point); INSERT INTO t SELECT 1, NULL, '{"a":  1}', '(1,2)' FROM generate_series(1, 2)`,
		stream: "DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t); UPDATE t SET n = 7",
	},
	"a deferrable key": {
		create: "CREATE TABLE t (k int, id int, PRIMARY KEY (k, id) DEFERRABLE); INSERT INTO t SELECT i % 3, i / 3 FROM generate_series(0, 29) i",
		stream: "UPDATE t SET id = id + 1; DELETE FROM t WHERE id = 4",
	},
	"an index as replica identity": {
		create: `CREATE TABLE t (k int NOT NULL, id int NOT NULL, n int); CREATE UNIQUE INDEX i ON t (id, k); ALTER TABLE t REPLICA IDENTITY USING INDEX i;
			INSERT INTO t SELECT i, i FROM generate_series(1, 20) i`,
		stream: "UPDATE t SET n = 1; UPDATE t SET k = k + 1 WHERE id < 10; DELETE FROM t WHERE id = 15",
	},
	"dropped, identity and generated columns": {
		create: `CREATE TABLE t (gone int, k int, id bigint GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5), s serial, v text,
				twice int GENERATED ALWAYS AS (k * 2) STORED, PRIMARY KEY (k, id)); ALTER TABLE t DROP gone; INSERT INTO t (k) SELECT generate_series(1, 9)`,
		stream: "INSERT INTO t (k) VALUES (20); UPDATE t SET k = k + 30 WHERE k < 4; DELETE FROM t WHERE k = 20",
		after:  "INSERT INTO t (k) VALUES (1), (2); UPDATE t SET v = 'x'",
	},
	"a truncate": {
		create: "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 50)",
		stream: "INSERT INTO t VALUES (51); TRUNCATE t; INSERT INTO t VALUES (1), (2)",
	},
}

func TestRowsArriveUnchanged(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	twin, number := c.Twin().Session(), 0
	owner := c.Owner.Session()
	for name, tc := range exactCases {
		t.Log(name)
		number++
		schema := fmt.Sprintf("s%d", number)
		both := func(sql string) {
			owner.Exec(sql)
			twin.Exec(sql)
		}
		both(fmt.Sprintf("CREATE SCHEMA %[1]s; SET search_path = %[1]s; %s", schema, tc.create))
		id := c.StartStreaming("table", schema+".t", "key", "k", "shards", "5")
		both(tc.stream)
		c.CutOver(id)
		both(tc.after + "; SELECT")
		const rows = `SELECT left(t::text, 200), md5(t::text) FROM t ORDER BY t::text COLLATE "C"`
		owner.Want(twin.Text(rows), rows)
		c.OnRightShards(schema+".t", "k")
	}
	c.Tidy()
}

func TestEveryKeyTypeFindsItsShard(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	for keyType, value := range map[string]string{
		"smallint": "i - 50", "integer": "(i - 50) * 1234567", "bigint": "(i - 50) * 123456789012345", "text": "repeat('é', i)", "varchar(40)": "md5(i::text)",
		"uuid": "md5(i::text)::uuid", "date": "date '2000-01-01' + (i - 50) * 15000", "timestamp": "timestamp '2000-01-01' + (i - 50) * interval '50 years 1.234567 s'",
		"timestamptz": "timestamptz '2000-01-01 00:00+05' + (i - 50) * interval '50 years 1.5 s'",
	} {
		table, _, _ := strings.Cut("by_"+keyType, "(")
		fill := fmt.Sprintf("INSERT INTO %s SELECT %s FROM generate_series(1, 100) i; INSERT INTO %[1]s VALUES (NULL)", table, value)
		if keyType == "date" || strings.HasPrefix(keyType, "timestamp") {
			fill += ", ('infinity'), ('-infinity')"
		}
		c.Owner.Exec(fmt.Sprintf("CREATE TABLE %s (k %s); %s", table, keyType, fill))
		rows := c.Owner.Int("SELECT count(*) FROM " + table)
		id := c.StartStreaming("table", table, "key", "k", "shards", "3")
		c.Owner.Exec(fill)
		c.CutOver(id)
		c.Owner.Exec(fill)
		c.Owner.Want(fmt.Sprint(3*rows), "SELECT count(*) FROM "+table)
		c.OnRightShards(table, "k")
	}
}

func TestTheTableStaysTheSameTable(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE SCHEMA "My App"; GRANT USAGE ON SCHEMA "My App" TO app; SET LOCAL search_path = "My App";
		CREATE FUNCTION tidy(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT lower($1)';
		CREATE TABLE "Order Lines" ("Key" int, id serial, n int GENERATED BY DEFAULT AS IDENTITY, v text DEFAULT 'none' CONSTRAINT "not bad" CHECK (v <> 'bad'),
			secret text, PRIMARY KEY ("Key", id)) WITH (fillfactor = 70);
		CREATE INDEX partial ON "Order Lines" (tidy(v)) WHERE v <> 'none';
		COMMENT ON TABLE "Order Lines" IS 'it''s'; COMMENT ON COLUMN "Order Lines".v IS 'value'; COMMENT ON INDEX partial IS 'some';
		CREATE TABLE audit (v text);
		CREATE FUNCTION note() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO "My App".audit VALUES (TG_TABLE_NAME || ' ' || NEW.v); NEW.secret := 'set'; RETURN NEW; END $$;
		INSERT INTO "Order Lines" ("Key") SELECT generate_series(1, 10);
		CREATE TRIGGER note BEFORE INSERT ON "Order Lines" FOR EACH ROW EXECUTE FUNCTION note();
		CREATE VIEW inner_view WITH (security_barrier) AS SELECT "Key", id, v FROM "Order Lines" GROUP BY "Key", id;
		CREATE VIEW outer_view AS SELECT count(*) FROM inner_view;
		GRANT INSERT, SELECT ("Key", v) ON "Order Lines" TO app; GRANT SELECT ON outer_view TO app; GRANT USAGE ON "Order Lines_id_seq" TO app`)
	const table = `"My App"."Order Lines"`
	const describe = `SELECT relowner::regrole, obj_description(oid), col_description(oid, 4), obj_description('"My App".partial'::regclass),
		ARRAY(SELECT (aclexplode(relacl))::text ORDER BY 1), ARRAY(SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
		pg_get_serial_sequence('` + table + `', 'id'), pg_get_serial_sequence('` + table + `', 'n'),
		(SELECT reloptions FROM pg_class WHERE relname = 'inner_view') FROM pg_class c WHERE oid = '` + table + `'::regclass`
	id := c.StartStreaming("table", table, "key", `"Key"`, "shards", "4")
	c.Owner.Exec("GRANT DELETE ON " + table + " TO app")
	before := c.Owner.Text(describe)
	c.CutOver(id)

	c.Owner.Want(before, describe)
	c.App.Exec(`INSERT INTO ` + table + ` ("Key") VALUES (11)`)
	c.Owner.Want("11|11|11|none|set", `SELECT * FROM `+table+` WHERE "Key" = 11`)
	c.Owner.Want("Order Lines none", `SELECT * FROM "My App".audit`)
	c.App.Want("11", `SELECT * FROM "My App".outer_view`)
	c.App.Fails(pgerrcode.InsufficientPrivilege, "SELECT secret FROM "+table)
	c.App.Fails(pgerrcode.CheckViolation, `INSERT INTO `+table+` ("Key", v) VALUES (1, 'bad')`)
	c.Owner.Fails(pgerrcode.UniqueViolation, `INSERT INTO `+table+` ("Key", id) VALUES (1, 1)`)
	c.Owner.Fails(pgerrcode.CheckViolation, `UPDATE `+table+` SET "Key" = "Key" + 1`)
	for _, p := range c.Placements(table) {
		p.Want("{fillfactor=70}|2", "SELECT reloptions, (SELECT count(*) FROM pg_index WHERE indrelid = c.oid) FROM pg_class c WHERE oid = $1::regclass", p.Table)
	}

	old := c.Coordinator.Text("SELECT old_table FROM shardhelm.tables")
	c.Owner.Want("10", "SELECT count(*) FROM "+old)
	c.Owner.Fails(pgerrcode.ObjectNotInPrerequisiteState, "DELETE FROM "+old)
	c.Post(`/tables/%22My%20App%22.%22Order%20Lines%22/drop-old`, nil).Want(200)
	c.Coordinator.Want("0", "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'shardhelm_old%'")
	c.App.Exec(`INSERT INTO ` + table + ` ("Key") VALUES (12)`)
	c.Tidy()
}
