package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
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
		if err := c.App.Try(statement); cluster.Code(err) != code {
			t.Errorf("%s: %v, want SQLSTATE %s", statement, err, code)
		}
	}

	page, err := os.ReadFile("../../docs/compatibility.md")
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
