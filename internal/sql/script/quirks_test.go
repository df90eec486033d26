package script

import (
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func TestQuirks(t *testing.T) {
	const onShard = "-- Connect to the worker"
	tests := []struct{ sql, code, rewrite string }{
		{"INSERT INTO t (k, n) VALUES ($1, $2) ON CONFLICT (k) DO NOTHING", QuirkUpsert,
			"INSERT INTO t (k, n) VALUES ($1, $2) ON CONFLICT DO NOTHING;"},
		{"INSERT INTO t (k, n) VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET n = t.n + excluded.n", QuirkUpsert,
			"UPDATE t SET n = t.n + $2 WHERE k = $1;\nINSERT INTO t (k, n) VALUES ($1, $2) ON CONFLICT DO NOTHING;"},
		{"INSERT INTO t (k) VALUES ($1) ON CONFLICT ON CONSTRAINT t_pkey DO UPDATE SET n = $2", QuirkUpsert, onShard},
		{"MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = s.n WHEN NOT MATCHED THEN INSERT (k, n) VALUES (s.k, s.n)", QuirkMerge,
			"CREATE TEMPORARY TABLE unmatched ON COMMIT DROP AS SELECT * FROM s WHERE NOT EXISTS (SELECT FROM t WHERE t.k = s.k);\n" +
				"UPDATE t SET n = s.n FROM s WHERE t.k = s.k;\nINSERT INTO t (k, n) SELECT s.k, s.n FROM unmatched s;"},
		{"INSERT INTO t SELECT t.k + 1 FROM public.t", QuirkOwnWrites,
			"CREATE TEMPORARY TABLE old_t ON COMMIT DROP AS SELECT * FROM public.t;\nINSERT INTO t SELECT t.k + 1 FROM old_t t;"},
		{"DELETE FROM t WHERE n > (SELECT avg(b.n) FROM t b)", QuirkOwnWrites, "CREATE TEMPORARY TABLE old_t"},
		{"INSERT INTO u SELECT * FROM t", "", ""},
		{"UPDATE t SET n = 1 WHERE id IN (SELECT id FROM public.t LIMIT $1 FOR UPDATE SKIP LOCKED)", QuirkSkipLocked, onShard},
		{"UPDATE t SET k = $1 WHERE k = $2", QuirkKeyUpdate, "CREATE TEMPORARY TABLE moved (LIKE t) ON COMMIT DROP;\n" +
			"WITH removed AS (DELETE FROM t WHERE k = $2 RETURNING *) INSERT INTO moved SELECT * FROM removed;\nUPDATE moved t SET k = $1;\n"},
		{"COPY t (k, n) TO STDOUT", QuirkCopyTo, "COPY (SELECT k, n FROM t) TO STDOUT;"},
		{"INSERT INTO t VALUES ($1) ON CONFLICT DO NOTHING", "", ""},
		{"INSERT INTO other.t VALUES ($1) ON CONFLICT (k) DO NOTHING", "", ""},
		{"SELECT FROM t JOIN u USING (k) FOR UPDATE OF u SKIP LOCKED", "", ""},
		{"UPDATE t SET k = k, n = $1", "", ""},
		{"SELECT * FROM t x TABLESAMPLE bernoulli($1)", QuirkTableSample, onShard},
		{"SELECT * FROM t, u TABLESAMPLE bernoulli($1)", "", ""},
		{"UPDATE t SET n = $1 WHERE CURRENT OF c", QuirkCurrentOf, onShard},
		{"DELETE FROM t WHERE CURRENT OF c", QuirkCurrentOf, onShard},
		{"DELETE FROM u USING t WHERE CURRENT OF c", "", ""},
		{"SELECT * FROM t ORDER BY id LIMIT $1 FOR UPDATE", QuirkLimitLock, onShard},
		{"SELECT * FROM t FOR UPDATE", "", ""},
		{"SELECT FROM t JOIN u USING (k) LIMIT $1 FOR UPDATE OF u", "", ""},
		{"SELECT x.xmin FROM t x", QuirkSystemColumn, onShard},
		{"SELECT u.xmin FROM t, u", "", ""},
		{"SELECT max(x) AS xmax FROM t GROUP BY k ORDER BY xmax", "", ""},
		{"COPY t FROM STDIN", "", ""},
		{"<insufficient privilege>", "", ""},
	}
	for _, test := range tests {
		quirks := Quirks(test.sql, sqltext.Name{Schema: "public", Name: "t"}, "k")
		if test.code == "" && len(quirks) == 0 {
			continue
		}
		if len(quirks) != 1 || quirks[0].Code != test.code || !strings.HasPrefix(quirks[0].Rewrite, test.rewrite) {
			t.Errorf("%s\n got %+v\nwant %s, %s", test.sql, quirks, test.code, test.rewrite)
		}
	}
}

func TestMentions(t *testing.T) {
	tests := map[string][]string{
		`SELECT a, b FROM one x, "Two" JOIN s.three USING (k) WHERE f(a, b) ORDER BY a, b`:     {`"Two"`, "one", "s.three"},
		`BEGIN INSERT INTO audit (a, b) VALUES (NEW.a, 'from nowhere'); RETURN NEW; END`:       {"audit"},
		`BEGIN UPDATE ONLY counts SET a = 1, b = 2; EXECUTE 'DELETE FROM ' || 'x'; END`:        {"counts"},
		`BEGIN EXECUTE $q$TRUNCATE TABLE a, b$q$; PERFORM FROM (SELECT 1, x FROM c) q, d; END`: {"a", "b", "c", "d"},
		`BEGIN NEW.updated_at := now(); RETURN NEW; END -- from here`:                          nil,
	}
	for body, want := range tests {
		var got []string
		for _, name := range Mentions(body) {
			got = append(got, name.String())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s\n got %v\nwant %v", body, got, want)
		}
	}
}
