package nodes

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

const exportedSchema = rig.AdsSchema + `;
	CREATE SCHEMA "Odd; Schema: x";
	CREATE TYPE mood AS ENUM ('fine', 'low');
	CREATE TABLE "Odd; Schema: x"."a);" ("k);" int REFERENCES companies, id bigint GENERATED ALWAYS AS IDENTITY, n serial, m mood, price money,
		v text DEFAULT 'x' CHECK (v <> ''), twice int GENERATED ALWAYS AS (2 * n) STORED, PRIMARY KEY ("k);", id)) WITH (fillfactor = 70);
	ALTER TABLE "Odd; Schema: x"."a);" ALTER v SET STORAGE EXTERNAL, ADD CONSTRAINT late CHECK (n > 0) NOT VALID;
	CREATE INDEX by_v ON "Odd; Schema: x"."a);" (lower(v)); ALTER TABLE "Odd; Schema: x"."a);" CLUSTER ON by_v;
	COMMENT ON INDEX "Odd; Schema: x".by_v IS 'an index'; COMMENT ON CONSTRAINT companies_pkey ON companies IS 'a key'; COMMENT ON TABLE ads IS 'a table';
	INSERT INTO "Odd; Schema: x"."a);" ("k);", m, price, v) SELECT id, 'low', 1.5, E'tab\t\\.\nline é' FROM companies;
	CREATE TABLE b_local (id serial PRIMARY KEY, kind int REFERENCES kinds); CREATE INDEX ON b_local (kind); INSERT INTO b_local (kind) VALUES (1);
	CREATE VIEW named AS SELECT id, name FROM companies GROUP BY id;
	CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN NEW; END$$;
	CREATE TRIGGER keep BEFORE INSERT ON ads FOR EACH ROW EXECUTE FUNCTION keep(); REVOKE DELETE ON ads FROM app;
	ALTER TABLE ads REPLICA IDENTITY FULL; ALTER TABLE companies REPLICA IDENTITY NOTHING;
	CREATE TABLE keyless (k int NOT NULL, code int NOT NULL UNIQUE); CREATE TABLE silent (k int NOT NULL); ALTER TABLE silent REPLICA IDENTITY NOTHING;
	CREATE TABLE by_index (k int NOT NULL, n int NOT NULL, UNIQUE (k, n)); ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_index_k_n_key;
	INSERT INTO keyless VALUES (1, 1)`

// addedLater is made once the tables are distributed.
const addedLater = "CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM clicks; CREATE INDEX ON totals (count)"

// restriction matches the lines of a dump whose key is new each time.
var restriction = regexp.MustCompile(`(?m)^\\(un)?restrict \w+\n\n`)

func pgDump(t *testing.T, url string, flags ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), rig.Program("pg_dump"), append(flags, "--dbname", url)...).CombinedOutput()
	if err != nil {
		t.Fatalf("pg_dump: %v\n%s", err, output)
	}
	return restriction.ReplaceAllString(string(output), "")
}

func export(t *testing.T, c *rig.Cluster, flags ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "export.sql")
	rig.WantExit(t, rig.Launch(t.Context(), t, nil, append([]string{"export", "--coordinator", c.Coordinator.ConsoleURL(), "--file", file}, flags...)...), 0)
	sql, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(sql)
}

// load runs an export in a new database, and returns that.
func load(t *testing.T, c *rig.Cluster, database, sql string) *rig.DB {
	t.Helper()
	c.Coordinator.Exec("CREATE DATABASE " + database + " OWNER " + rig.OwnerRole)
	psql(t, c.Coordinator.Server.AdminURL(database), sql)
	return rig.Open(t, c.Coordinator.Server.AdminURL(database))
}

func wantSameText(t *testing.T, what, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(want, "\n")
	for i := range max(len(gotLines), len(wantLines)) {
		if i >= len(gotLines) || i >= len(wantLines) || gotLines[i] != wantLines[i] {
			near := func(lines []string) string { return strings.Join(lines[max(0, i-3):min(len(lines), i+8)], "\n") }
			t.Fatalf("%s differs from line %d on:\n%s\n\nthe twin's has:\n%s", what, i+1, near(gotLines), near(wantLines))
		}
	}
}

func TestAnExportEqualsTheDumpOfATwin(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	twin := c.Twin()
	c.Owner.Exec(exportedSchema)
	twin.Exec(exportedSchema + "; " + addedLater)
	c.Await(c.Start("/distributions", "table", "companies", "key", "id", "table", "ads", "key", "company_id", "table", "clicks", "key", "company_id",
		"table", `"Odd; Schema: x"."a);"`, "key", "k);", "reference", "kinds", "shards", "3"), jobs.Succeeded)
	c.Owner.Exec(addedLater)
	twinURL := c.Coordinator.Server.AdminURL("twin")
	wantSameText(t, "the schema", export(t, c, "--schema-only"), pgDump(t, twinURL, "--schema-only"))

	sql := export(t, c)
	if strings.Contains(strings.ToLower(sql), "shardhelm") || strings.Contains(sql, rig.Password) {
		t.Errorf("the export holds one of Shardhelm's objects, or a password:\n%s", sql)
	}
	loaded := load(t, c, "loaded", sql)
	wantSameText(t, "the loaded schema", pgDump(t, loaded.URL, "--schema-only"), pgDump(t, twinURL, "--schema-only"))
	for _, table := range []string{"kinds", "companies", "ads", "clicks", "b_local", "named", "totals", `"Odd; Schema: x"."a);"`} {
		contents := "SELECT array_agg(x::text ORDER BY x::text) FROM " + table + " x"
		loaded.Want(twin.Text(contents), contents)
	}
	const next = `INSERT INTO "Odd; Schema: x"."a);" ("k);") VALUES (1) RETURNING id, n`
	loaded.Want(twin.Text(next), next)

	// What a running job has changed for its own use is left out.
	id := c.Start("/distributions", "table", "keyless", "key", "code", "table", "silent", "key", "k", "table", "by_index", "key", "k", "shards", "2", "cutover", "manual")
	c.Await(id, jobs.Waiting)
	wantSameText(t, "the schema during a job", export(t, c, "--schema-only"), pgDump(t, twinURL, "--schema-only"))

	c.Owner.Exec("CREATE SCHEMA shardhelm_reports")
	rig.WantExit(t, rig.Launch(t.Context(), t, nil, "export", "--coordinator", c.Coordinator.ConsoleURL(), "--file", "-"), 1, "shardhelm_reports would be left out")
	c.Owner.Exec("DROP SCHEMA shardhelm_reports")

	// A failure leaves the earlier file as it was.
	file := filepath.Join(t.TempDir(), "kept.sql")
	if err := os.WriteFile(file, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	writer := c.App.Session()
	writer.Exec("BEGIN; UPDATE companies SET name = name WHERE id = 1")
	rig.WantExit(t, rig.Launch(t.Context(), t, nil, "export", "--coordinator", c.Coordinator.ConsoleURL(), "--file", file, "--lock-timeout", "50ms", "--retry-for", "0"),
		1, "a transaction that writes to public.companies on coordinator")
	if kept, err := os.ReadFile(file); string(kept) != "earlier" {
		t.Errorf("the file now holds %q (%v)", kept, err)
	}
}
