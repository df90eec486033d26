package distribution

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestDocumentedRewritesWork(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE TABLE counters (k int PRIMARY KEY, n int); INSERT INTO counters VALUES (1, 1);
		CREATE TABLE staged AS VALUES (1, 10), (2, 20); ALTER TABLE staged RENAME column1 TO k; ALTER TABLE staged RENAME column2 TO n`)
	c.Distribute("counters", "k", 4)
	for statement, code := range map[string]string{
		"INSERT INTO counters VALUES (7, 1) ON CONFLICT (k) DO NOTHING":              pgerrcode.InvalidColumnReference,
		"MERGE INTO counters c USING staged s ON c.k = s.k WHEN MATCHED THEN DELETE": pgerrcode.FeatureNotSupported,
		"UPDATE counters SET k = 2": pgerrcode.CheckViolation,
		"COPY counters TO STDOUT":   pgerrcode.WrongObjectType,
	} {
		if err := c.App.Try(statement); pgerr.Code(err) != code {
			t.Errorf("%s: %v, want SQLSTATE %s", statement, err, code)
		}
	}

	page, err := os.ReadFile("../../../docs/compatibility.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Rewrites\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range strings.Split(section, "```sql\n")[1:] {
		sql, _, _ := strings.Cut(block, "```")
		c.App.Exec(sql)
	}
	c.App.Want("1|10\n2|20\n8|1\n1001|10\n1002|20\n1007|1", "SELECT k, n FROM counters ORDER BY k")
}

func TestDocumentedWaysAroundWork(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Coordinator.Exec("CREATE EXTENSION citext")
	for _, worker := range c.Workers {
		worker.Exec("CREATE EXTENSION citext")
	}
	c.Owner.Exec(`CREATE TABLE plans (id int PRIMARY KEY); INSERT INTO plans VALUES (1);
		CREATE TABLE users (k int, position int, plan int REFERENCES plans, email citext, email_key text GENERATED ALWAYS AS (lower(email)) STORED);
		CREATE FUNCTION next_position() RETURNS int LANGUAGE sql AS 'SELECT coalesce(max(position), 0) + 1 FROM users'`)
	c.Succeed("/distributions", rig.Form("table", "users", "key", "k", "reference", "plans", "shards", "2", "accept", "all"))

	c.App.Want("1\n2\n3", "INSERT INTO users SELECT 1, next_position(), 1, 'Ann' FROM generate_series(1, 3) RETURNING position")
	if plan := c.App.Text("EXPLAIN (VERBOSE) SELECT position FROM users WHERE k = 1 AND email_key = 'ann'"); strings.Contains(plan, "Filter") {
		t.Errorf("the condition stays on the coordinator:\n%s", plan)
	}
	for _, first := range []string{"SELECT FROM users", "INSERT INTO plans VALUES (2)"} {
		c.Owner.Session().Fails(pgerrcode.FeatureNotSupported, "BEGIN; "+first+"; PREPARE TRANSACTION 'mine'")
	}
	c.Owner.Exec("TRUNCATE users; DELETE FROM plans")
	c.Owner.Want("0|0", "SELECT (SELECT count(*) FROM users), (SELECT count(*) FROM plans)")

	restored := c.Coordinator.Session()
	restored.Exec("BEGIN; DROP SERVER shardhelm_worker_1, shardhelm_worker_2 CASCADE")
	restored.Want("0", "SELECT count(*) FROM pg_foreign_table")
}

func TestTheReportNamesWhatARouterGetsWrong(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(`CREATE TABLE nodes (k int, id int, parent int, PRIMARY KEY (k, id), FOREIGN KEY (k, parent) REFERENCES nodes ON DELETE CASCADE);
		CREATE TABLE flat (k int);
		CREATE VIEW sample AS SELECT * FROM flat TABLESAMPLE bernoulli (1)`)
	const cycle = "Foreign key actions come back to public.nodes"
	c.Post("/distributions/plan", rig.Form("table", "nodes", "key", "k")).Want(http.StatusOK, cycle, "TABLESAMPLE", "write skew", "FOR ALL TABLES")
	if answer := c.Post("/distributions/plan", rig.Form("table", "flat", "key", "k")); strings.Contains(answer.Body, "Foreign key actions") {
		t.Errorf("a table without foreign keys is said to have a cycle: %s", answer.Body)
	}
	c.Post("/distributions", rig.Form("table", "flat", "key", "k", "accept", "all")).Refused("view_query")
}
