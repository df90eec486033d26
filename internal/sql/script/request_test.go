package script

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func TestRequestKinds(t *testing.T) {
	for kind, statements := range map[RequestKind][]string{
		ReadRequest: {"SELECT f(1)", "VALUES (1)", "TABLE t", "COPY t TO STDOUT", "COPY (SELECT 1) TO STDOUT"},
		WriteRequest: {
			"SELECT * INTO u FROM t", "SELECT FROM (SELECT FROM t FOR SHARE) s", "WITH d AS (DELETE FROM t) SELECT", "COPY t FROM STDIN",
			"COPY (DELETE FROM t RETURNING 1) TO STDOUT", "EXPLAIN SELECT", "VACUUM", "SELEC 1;", "SELECT " + strings.Repeat("(", 3000),
		},
		OpaqueRequest:      {"SELECT 1; SELEC 2", "SELECT 'a; SELECT 2", "SELECT '\xff'; SELECT 2"},
		SessionRequest:     {"", " ; -- nothing", "SHOW all", "LISTEN a", "COMMIT PREPARED 'a'"},
		SettingRequest:     {"SET a.b = 1", "RESET ALL", "DISCARD TEMP", "SET TRANSACTION READ ONLY"},
		DeallocateRequest:  {"DEALLOCATE a", "DEALLOCATE ALL", "DISCARD ALL"},
		ProcedureRequest:   {"CALL p()", "DO $$ BEGIN COMMIT; END $$"},
		CommitRequest:      {"END", "COMMIT AND CHAIN", "/* a */ commit work;"},
		RollbackRequest:    {"ABORT"},
		RollbackToRequest:  {"ROLLBACK TO a"},
		ConstraintsRequest: {"SET CONSTRAINTS a DEFERRED"},
	} {
		for _, sql := range statements {
			if requests := ReadRequests(sql); len(requests) != 1 || requests[0].Kind != kind || requests[0].SQL != sql {
				t.Errorf("%.40q gave %+v, want one request of kind %d", sql, requests[0].Kind, kind)
			}
		}
	}
}

func TestRequestsKnowTheirPlace(t *testing.T) {
	var got []string
	for _, r := range ReadRequests("SELECT 'é;';\n/* ; */ CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2);; COMMIT -- done") {
		got = append(got, fmt.Sprint(r.Offset, " ", r.SQL))
	}
	if diff := cmp.Diff([]string{"0 SELECT 'é;'", "21 CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)", "79 COMMIT"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestSuspects(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT * FROM t JOIN u USING (k) FOR UPDATE":                            "[]",
		"INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING":                        "[]",
		"WITH s AS (SELECT 1) INSERT INTO t SELECT * FROM s":                     "[]",
		"WITH RECURSIVE s AS (SELECT ctid FROM s) SELECT":                        "[]",
		"SELECT 1 AS xmin FROM t ORDER BY xmin":                                  "[]",
		"CREATE VIEW v AS SELECT ctid FROM t":                                    "[]",
		"INSERT INTO a.t VALUES (1) ON CONFLICT (k) DO NOTHING":                  "[a.t]",
		"WITH t AS (SELECT ctid FROM t) SELECT FROM t":                           "[t]",
		"SELECT (WITH t AS (SELECT) SELECT FROM t) FROM ONLY t":                  "[t]",
		"SELECT a.xmin FROM t a, u":                                              "[t]",
		"SELECT FROM t, u FOR UPDATE OF u NOWAIT":                                "[u]",
		"SELECT FROM (SELECT FROM t) s FOR UPDATE OF s SKIP LOCKED":              "[t]",
		"EXPLAIN ANALYZE UPDATE t SET n = (SELECT 1 FROM u)":                     "[u t]",
		"WITH a AS (SELECT FROM b), b AS (SELECT) DELETE FROM t USING a, b AS c": "[b t]",
	} {
		if got := fmt.Sprint(ReadRequests(sql)[0].Suspects); got != want {
			t.Errorf("%s has the suspects %s, want %s", sql, got, want)
		}
	}
}

// fakeNames knows the router t, the view v over it, and the partitioned router p.
type fakeNames struct{}

func (fakeNames) Distribution(name sqltext.Name) Distribution {
	return map[string]Distribution{
		"t": {Router: true, Tables: []int32{1}, Columns: []string{"k", "N"}}, "v": {Tables: []int32{1}}, "p": {Router: true, Partitioned: true, Tables: []int32{2, 3}},
	}[name.Name]
}

func (fakeNames) RunsOnWorkers(function sqltext.Name) bool { return function.Name == "lower" }

func (fakeNames) IsVolatile(function sqltext.Name) bool { return function.Name == "nextval" }

func rewrite(sql string) (Rewritten, error) {
	r := ReadRequests(sql)[0]
	if r.Prepared != nil {
		r = r.Prepared
	}
	return r.Rewrite(fakeNames{})
}

func TestRewrite(t *testing.T) {
	const source, read = "(SELECT pg_catalog.count(*) FROM shardhelm_source) IS NOT NULL", "(SELECT pg_catalog.count(*) FROM shardhelm_read_1) IS NOT NULL"
	for sql, want := range map[string]string{
		"SELECT FROM ONLY (a.t), ONLY p, ONLY u":   "SELECT FROM a.t , ONLY p, ONLY u",
		"PREPARE s (int) AS DELETE FROM ONLY t":    "DELETE FROM t",
		"COPY t TO STDOUT (HEADER)":                `COPY (SELECT k, "N" FROM t) TO STDOUT (HEADER)`,
		"COPY t (k) TO STDOUT":                     "COPY (SELECT k FROM t) TO STDOUT",
		"COPY p TO STDOUT":                         "",
		"INSERT INTO t SELECT * FROM p":            "",
		"INSERT INTO t VALUES ((SELECT 1 FROM t))": "",
		"INSERT INTO t AS a (k) OVERRIDING SYSTEM VALUE TABLE v RETURNING k": "INSERT INTO t AS a (k) OVERRIDING SYSTEM VALUE " +
			"WITH shardhelm_source AS MATERIALIZED ( TABLE v ) SELECT * FROM shardhelm_source WHERE " + source + " RETURNING k",
		"INSERT INTO t SELECT k, 'a', NULL FROM ONLY t ON CONFLICT (k) DO NOTHING": "INSERT INTO t WITH shardhelm_source (c1, c2, c3) AS MATERIALIZED " +
			"( SELECT k, 'a', NULL FROM t ) SELECT c1, 'a', NULL FROM shardhelm_source WHERE " + source + " ON CONFLICT DO NOTHING",
		"DELETE FROM ONLY t WHERE a OR k IN (SELECT k FROM ONLY t LIMIT 1) RETURNING k": "WITH shardhelm_read_1 AS MATERIALIZED (SELECT k FROM t LIMIT 1) " +
			"DELETE FROM t WHERE " + read + " AND ( a OR k IN ( SELECT * FROM shardhelm_read_1 ) ) RETURNING k",
		"WITH w AS (SELECT 1) UPDATE t SET n = (SELECT 1 FROM v, t)": "WITH w AS (SELECT 1) , shardhelm_read_1 AS MATERIALIZED (SELECT 1 FROM v, t) " +
			"UPDATE t SET n = ( SELECT * FROM shardhelm_read_1 ) WHERE " + read,
	} {
		if got, err := rewrite(sql); err != nil || got.SQL != want {
			t.Errorf("%s\n got: %s (%v)\nwant: %s", sql, got.SQL, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const upsert = "INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET n = "
	for sql, want := range map[string]string{
		"SELECT cmin FROM t":                                              "system column cmin",
		"SELECT FROM v FOR SHARE NOWAIT":                                  "NOWAIT",
		"UPDATE t SET n = 1 FROM v":                                       "its own writes",
		"INSERT INTO t SELECT 1 RETURNING (SELECT 1 FROM t)":              "its own writes",
		"WITH w AS NOT MATERIALIZED (TABLE t) DELETE FROM t USING w":      "its own writes",
		"WITH w AS (UPDATE t SET n = 1) INSERT INTO t VALUES (1)":         "its own writes",
		upsert + "lower((SELECT 'a'))":                                    "a subquery",
		upsert + "stable(nextval('s'))":                                   "the function stable",
		upsert + "stable(t.n)":                                            "the function stable",
		upsert + "(t.n).f":                                                "a field",
		upsert + "1 WHERE t.n IN (" + strings.Repeat("1, ", 15000) + "1)": "a very long list",
	} {
		_, err := rewrite(sql)
		if refusal, refused := errors.AsType[*RefusalError](err); !refused || !strings.Contains(refusal.Message, want) || refusal.Hint == "" {
			t.Errorf("%.80s gave %v, want a refusal with %q", sql, err, want)
		}
	}
}

func TestUpsertClause(t *testing.T) {
	rewritten, err := rewrite(`WITH w AS (INSERT INTO a.t VALUES ($1) ON CONFLICT ON CONSTRAINT c DO UPDATE
		SET (x, y[1]) = (lower(a.t.z) || $2[1], s.tenant($3)), at = CURRENT_TIME(1)::text /* ) */ WHERE t.* <> excluded.returning RETURNING 1) SELECT`)
	if err != nil {
		t.Fatal(err)
	}
	u := rewritten.Upserts[0]
	got := []string{rewritten.SQL, u.Clause([]string{"A", "B", "C"}, []string{"k", "Id"}), fmt.Sprint(u.Alias, u.Values, u.Selected, u.Updated, u.Operators, u.Types)}
	want := []string{
		"WITH w AS (INSERT INTO a.t VALUES ($1) ON CONFLICT DO NOTHING RETURNING 1) SELECT",
		"ON CONFLICT (k, \"Id\") DO UPDATE\n\t\tSET (x, y[1]) = (lower( t.z) || A [1], B ), at = C ::text /* ) */ WHERE t.* <> excluded.returning",
		`t[$2 s.tenant($3) CURRENT_TIME(1)] [z * returning] [x y at] ["||" "<>"] [text]`,
	}
	if !slices.Equal(got, want) {
		t.Error(cmp.Diff(want, got))
	}
}

func TestALongUpsertKeepsAllItsRows(t *testing.T) {
	rows := "INSERT INTO t VALUES " + strings.Repeat("(1, 'a'), ", 20_000) + "(2, 'b') "
	if rewritten, err := rewrite(rows + "ON CONFLICT (k) DO UPDATE SET n = excluded.n"); err != nil || rewritten.SQL != rows+UpsertMarker {
		t.Errorf("the rewritten statement has %d bytes (%v), want %d", len(rewritten.SQL), err, len(rows+UpsertMarker))
	}
}
