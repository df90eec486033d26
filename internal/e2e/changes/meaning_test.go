package changes

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// meaningSchema has, in each kind of definition, operators that PostgreSQL prints without their schema.
const meaningSchema = `
	CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
	CREATE DOMAIN handle AS citext CHECK (VALUE IS DISTINCT FROM 'admin');
	CREATE DOMAIN size AS varchar CHECK (VALUE IN ('s', 'm'));
	CREATE FUNCTION is_staff(e citext) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN e = ''staff''::citext; END';
	CREATE FUNCTION is_guest(e citext) RETURNS boolean IMMUTABLE RETURN e IS NOT DISTINCT FROM 'guest';
	CREATE TABLE t (
		k int, id int, e citext, h handle, path ltree, tags hstore, name text COLLATE blind, s size, fired int NOT NULL DEFAULT 0,
		nobody boolean GENERATED ALWAYS AS (NULLIF(e, 'nobody') IS NULL) STORED,
		rank int GENERATED ALWAYS AS (CASE e WHEN 'boss' THEN 1 ELSE 2 END) STORED,
		staff boolean GENERATED ALWAYS AS (is_staff(e)) STORED,
		PRIMARY KEY (k, id),
		CONSTRAINT not_root CHECK (e IS DISTINCT FROM 'root'),
		CONSTRAINT not_guest CHECK (NOT is_guest(e)),
		CONSTRAINT before_z CHECK ((id, e) < (1000, 'z')),
		CONSTRAINT not_top CHECK (path IS DISTINCT FROM 'top' AND NULLIF(tags, 'bad=>1') IS NOT DISTINCT FROM tags));
	CREATE UNIQUE INDEX one_boss ON t (k) WHERE e IS NOT DISTINCT FROM 'boss';
	CREATE UNIQUE INDEX one_name ON t (k, name);
	CREATE INDEX ON t USING gin ((e::text) gin_trgm_ops);
	CREATE INDEX ON t USING gist (path);
	CREATE FUNCTION count_firing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.fired := OLD.fired + 1; RETURN NEW; END';
	CREATE TRIGGER renamed BEFORE UPDATE ON t FOR EACH ROW WHEN (OLD.e IS DISTINCT FROM NEW.e) EXECUTE FUNCTION count_firing();
	CREATE TABLE invited (e citext CHECK (e IS DISTINCT FROM 'root'), s size);
	CREATE VIEW guests AS SELECT id, e FROM t JOIN invited USING (e);
	CREATE VIEW others AS SELECT id FROM t WHERE path IS DISTINCT FROM 'a.b' AND CASE e WHEN 'ann' THEN false ELSE true END;
	INSERT INTO invited VALUES ('ANN'), ('bob');
	INSERT INTO t (k, id, e, path, tags, name) VALUES
		(1, 1, 'Ann', 'a.b', 'x=>1', 'ann'), (2, 2, 'Bob', 'a.c', 'y=>2', 'bob'), (3, 3, 'BOSS', 'b', '', 'eve'), (4, 4, 'NoBody', NULL, NULL, NULL), (5, 5, 'Staff', 'c', '', 'x');
	ALTER TABLE t ADD CONSTRAINT from_now_on CHECK (id > 5 OR id = 1) NOT VALID`

// tableProbes tell the meanings apart. Each is rolled back.
var tableProbes = []string{
	"SELECT id, e, nobody, rank, staff FROM t ORDER BY id",
	"INSERT INTO t (k, id, e) VALUES (1, 9, 'ROOT')",
	"INSERT INTO t (k, id, e) VALUES (1, 9, 'Guest')",
	"INSERT INTO t (k, id, e) VALUES (1, 1000, 'Zed')",
	"INSERT INTO t (k, id, h) VALUES (1, 9, 'ADMIN')",
	"INSERT INTO t (k, id, path) VALUES (1, 9, 'top')",
	"INSERT INTO t (k, id, tags) VALUES (1, 9, 'bad=>1')",
	"INSERT INTO t (k, id, e) VALUES (3, 9, 'Boss')",
	"INSERT INTO t (k, id, name) VALUES (1, 9, 'ANN')",
	"INSERT INTO t (k, id, e) VALUES (1, 9, 'NOBODY'), (1, 10, 'STAFF'), (1, 11, 'Boss') RETURNING nobody, staff, rank",
	"UPDATE t SET e = 'ANN' WHERE id = 1 RETURNING fired",
	"UPDATE t SET e = 'Anna' WHERE id = 1 RETURNING fired",
	"WITH gone AS (DELETE FROM t WHERE e IS DISTINCT FROM 'ANN' RETURNING id) SELECT id FROM gone ORDER BY 1",
	"SELECT id FROM t WHERE path IS NOT DISTINCT FROM 'a.b' OR tags IS NOT DISTINCT FROM 'y=>2' ORDER BY 1",
	"SELECT id FROM t WHERE id > 1 AND id < 6 ORDER BY 1",
	"SELECT id FROM t WHERE CASE e WHEN 'bob' THEN true END",
	"SELECT id FROM t WHERE e::text % 'Anne' OR name = 'EVE' ORDER BY 1",
}

var viewProbes = []string{"TABLE guests ORDER BY 1", "TABLE others ORDER BY 1"}

func TestDefinitionsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	for _, schema := range rig.Variants("extensions", "public") {
		t.Run(schema, func(t *testing.T) {
			l := lab.NewEmpty(t, rig.Options{})
			routed := l.Route(l.Workers[1])
			l.InstallExtensions(schema)
			l.Prepare(meaningSchema)
			const dump = `SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass
				UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = 't'::regclass
				UNION ALL SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = 't'::regclass
				UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = 't'::regclass ORDER BY 1`
			alike := func(when string) {
				t.Helper()
				lab.WantTwinOutcomes(t, when, l.Owner, l.Twin, slices.Concat(tableProbes, viewProbes))
				l.Get("/drift").Want(http.StatusOK, `"findings":[]`)
			}

			l.Distribute("t", "k", 3)
			alike("distributed")
			lab.WantTwinOutcomes(t, "on a routing worker", routed, l.Twin, tableProbes)

			// The second table finds the shared objects on the workers already.
			l.Succeed("/distributions", rig.Form("reference", "invited", "accept", "all"))
			l.Workers[0].As(rig.ConsoleRole).Fails(pgerrcode.CheckViolation, "INSERT INTO invited VALUES ('ROOT')")

			l.Succeed("/moves", rig.Form("table", "t", "shard", "0", "node", "worker-2"))
			for _, p := range l.Placements("t") {
				p.Exec("ALTER TABLE " + p.Table + " DROP CONSTRAINT not_root; DROP INDEX " + strings.TrimSuffix(p.Table, "t") + "one_boss")
			}
			l.Succeed("/drift/repairs", rig.Form("table", "t"))
			alike("moved and repaired")

			l.Succeed("/undistributions", rig.Form("table", "t", "accept", "all"))
			alike("undistributed")
			l.Owner.Want(l.Twin.Text(dump), dump)
		})
	}
}

func TestAPlanRefusesWhatWouldChangeItsMeaningOrFail(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE EXTENSION citext; CREATE EXTENSION intarray;
		CREATE TABLE mixed (k int, e citext CHECK (e IS DISTINCT FROM 'root'), a int[] CHECK (a OPERATOR(pg_catalog.@>) '{1}'::int[]));

		CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE TABLE watched (k int);
		CREATE TRIGGER changed BEFORE UPDATE ON watched FOR EACH ROW WHEN (OLD IS DISTINCT FROM NEW) EXECUTE FUNCTION nothing();
		CREATE TABLE later (k int);
		CREATE TRIGGER changed BEFORE UPDATE ON later FOR EACH ROW WHEN (OLD IS DISTINCT FROM NEW) EXECUTE FUNCTION nothing();
		ALTER TABLE watched ADD twice int GENERATED ALWAYS AS (2 * k) STORED;

		CREATE FUNCTION plain(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT lower($1)';
		CREATE FUNCTION folded(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT lower($1)';
		CREATE TABLE searched (k int, v text);
		INSERT INTO searched VALUES (1, 'A');
		CREATE INDEX ON searched (folded(v));
		CREATE OR REPLACE FUNCTION folded(text) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT plain($1)';

		CREATE TABLE pointers (k int, rel regclass, language regconfig, wanted tsquery);
		INSERT INTO pointers VALUES (1, 'searched', 'english', ''), (2, NULL, 'simple', 'a & b')`)
	before := c.TakeInventory()
	for table, want := range map[string][2]string{
		"mixed":    {"changed_meaning", "constraint mixed_a_check of public.mixed"},
		"watched":  {"rejected", "CREATE TRIGGER changed BEFORE UPDATE ON public.watched"},
		"searched": {"function_search_path", "public.folded"},
		"pointers": {"object_identifier", "Column rel"},
	} {
		report := c.Readiness(rig.MembersForm(table + "/k"))
		if rig.WantProblems(t, report, want[0]); len(report.Problems) != 1 || !strings.Contains(report.Problems[0].Message, want[1]) {
			t.Errorf("the problems of %s are %+v, want one that says %q", table, report.Problems, want[1])
		}
	}
	before.Unchanged()

	form := rig.MembersForm("searched/k", "pointers/k", "later/k")
	for range 2 {
		c.Change(c.Readiness(form).Fixes)
	}
	c.Succeed("/distributions", form)
	c.App.Want("1|searched|english|\n2|NULL|simple|'a' & 'b'", "SELECT k, replace(rel, 'public.', ''), language, wanted FROM pointers ORDER BY k")

	c.Change("ALTER TABLE later ADD twice int GENERATED ALWAYS AS (2 * k) STORED")
	c.Post("/undistributions", rig.Form("table", "later", "accept", "all")).Refused("rejected")
}

func TestAWidenedForeignKeyKeepsWhatWasEnforced(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE TABLE boards (id int PRIMARY KEY, org_id int NOT NULL, a int, b int, UNIQUE (a, b));
		CREATE TABLE cards (org_id int, board_id int REFERENCES boards ON DELETE CASCADE);
		CREATE TABLE pins (org_id int NOT NULL, a int, b int, FOREIGN KEY (a, b) REFERENCES boards (a, b) MATCH FULL);
		INSERT INTO boards VALUES (1, 1, 1, 1), (2, 2, 2, 2);
		INSERT INTO cards VALUES (1, 1), (NULL, 1)`)
	form := rig.MembersForm("boards/org_id", "cards/org_id", "pins/org_id")
	if fixes := c.Readiness(form).Fixes; !strings.Contains(fixes, "-- This gives up checking, and cascading to, the rows whose key is NULL.") {
		t.Errorf("with a row whose key is NULL, the fixes are:\n%s", fixes)
	}

	// A card of one organization is on another's board, so the wide key cannot be validated.
	c.Owner.Exec("DELETE FROM cards WHERE org_id IS NULL; INSERT INTO cards VALUES (1, 2)")
	report := c.Readiness(form)
	failing := report.Problems[slices.IndexFunc(report.Problems, func(p verdict.Problem) bool { return strings.Contains(p.Fails, "cards_board_id_fkey") })].Fix
	if strings.Contains(report.Fixes, failing) {
		t.Errorf("all fixes hold one that is known to fail:\n%s", failing)
	}
	c.Await(c.Start("/changes", "sql", failing), jobs.Failed)
	c.Owner.Exec("DELETE FROM boards WHERE id = 2")
	c.Owner.Want("1|1", "TABLE cards")

	c.Change(c.Readiness(form).Fixes)
	c.Succeed("/distributions", form)
	c.App.Fails(pgerrcode.CheckViolation, "INSERT INTO cards VALUES (NULL, 99999)")
	c.App.Fails(pgerrcode.ForeignKeyViolation, "INSERT INTO cards VALUES (1, 99999)")
	c.App.Fails(pgerrcode.CheckViolation, "INSERT INTO pins VALUES (1, 7, NULL)")
	c.App.Exec("INSERT INTO cards VALUES (NULL, NULL); INSERT INTO pins VALUES (1, NULL, NULL); DELETE FROM boards")
	c.App.Want("NULL|NULL", "TABLE cards")
}

func TestAColumnAddedBesideShardhelmIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec("CREATE TABLE ref (id int PRIMARY KEY); INSERT INTO ref VALUES (1)")
	c.Succeed("/distributions", rig.Form("reference", "ref", "accept", "all"))
	wantNamed := func(column string) {
		t.Helper()
		if err := c.App.Try("INSERT INTO ref VALUES (9)"); err == nil || !strings.Contains(err.Error(), "column "+column+" of reference table public.ref was added or dropped") {
			t.Errorf("the write gave: %v", err)
		}
	}

	c.Owner.Exec("ALTER TABLE ref ADD name text")
	wantNamed("name")
	c.Succeed("/drift/repairs", rig.Form("table", "ref", "accept", "all"))
	c.App.Exec("INSERT INTO ref VALUES (2)")

	c.Owner.Exec("ALTER TABLE ref ADD name text, ADD size int")
	c.Change("ALTER TABLE ref ADD IF NOT EXISTS name text, ADD IF NOT EXISTS size int")
	c.App.Exec("INSERT INTO ref VALUES (3, 'three', 3)")

	// The column comes back as the last one, while the copies keep their order.
	c.Owner.Exec("ALTER TABLE ref DROP name")
	wantNamed("name")
	c.Succeed("/drift/repairs", rig.Form("table", "ref", "accept", "all"))
	c.App.Exec("INSERT INTO ref (id, name, size) VALUES (4, 'four', 4); UPDATE ref SET size = 5 WHERE id = 4; DELETE FROM ref WHERE id = 1")
	const rows = "SELECT id, name, size FROM ref ORDER BY id"
	c.Workers[0].Want(c.App.Text(rows), rows)
	c.Get("/drift").Want(http.StatusOK, `"findings":[]`)
}
