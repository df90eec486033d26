package script

import (
	"fmt"
	"testing"
)

func classOf(column string) ColumnClass {
	return map[string]ColumnClass{"k": PlainColumn, "id": PlainColumn, "v": PlainColumn, "at": TimeColumn, "e": ExtendedColumn}[column]
}

func TestQueriesSayWhatTheyFillAndEmpty(t *testing.T) {
	for sql, want := range map[string]string{
		"WITH gone AS (DELETE FROM a WHERE n > 0 RETURNING *) INSERT INTO b TABLE gone":                 "[b] [a] []",
		"MERGE INTO a USING b ON true WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (1)": "[a] [a] []",
		"MERGE INTO a USING b ON true WHEN MATCHED THEN UPDATE SET n = 1":                               "[] [] []",
		"COPY a FROM '/file'":                           "[a] [] []",
		"SELECT * INTO a FROM b":                        "[a] [] []",
		"CREATE TABLE a AS TABLE b":                     "[a] [] []",
		"CREATE TABLE a AS TABLE b WITH NO DATA":        "[] [] []",
		"CREATE TABLE a AS TABLE b LIMIT 0":             "[] [] []",
		"CREATE TABLE a AS SELECT * FROM b WHERE false": "[] [] []",
		"SELECT * INTO a FROM b WHERE 1 = 0":            "[] [] []",
		"DELETE FROM a":                                 "[] [] [a]",
	} {
		query, _ := mustParse(t, sql).Statement(0).Command.(Query)
		if got := fmt.Sprint(query.Filled, query.Deleted, query.Emptied); got != want {
			t.Errorf("%s: got %s, want %s", sql, got, want)
		}
	}
}

// Each want says whether the INSERT has one row, whether it leaves column v, the second, to its default, and what it calls between rows.
func TestInsertsSayWhatHappensBetweenTheirRows(t *testing.T) {
	for sql, want := range map[string]string{
		"INSERT INTO t VALUES (1, f())":                      "true false [f]",
		"INSERT INTO t VALUES (1), (2)":                      "false true []",
		"INSERT INTO t (v, k) VALUES (1, 1), (DEFAULT, 2)":   "false true []",
		"INSERT INTO t (v) SELECT f() FROM u":                "false false [f]",
		"INSERT INTO t (k) SELECT f() FROM u LIMIT 1":        "true true [f]",
		"INSERT INTO t SELECT 1, 2 UNION SELECT 3, 4":        "false false []",
		"INSERT INTO t SELECT g(a), 1 FROM f() a":            "false false [g]",
		"INSERT INTO t SELECT a, b FROM u a, LATERAL f(a) b": "false false [f]",
		"INSERT INTO t DEFAULT VALUES":                       "true true []",
	} {
		st := mustParse(t, sql).Statement(0)
		write := st.Writes()[0]
		if got := fmt.Sprint(write.OneRow(), write.TakesDefault("v", 1), st.CallsBetweenRows(write)); got != want {
			t.Errorf("%s: got %s, want %s", sql, got, want)
		}
	}
}

func TestOnlyPlainWritesAreSureToBePushedDown(t *testing.T) {
	for sql, want := range map[string]bool{
		"DELETE FROM t": true,
		"DELETE FROM t x WHERE x.id IN (1, 2) AND (v IS NULL OR NOT 'a' < v) AND at BETWEEN 'a' AND 'b' AND id % 2 = 0": true,
		"DELETE FROM t WHERE id = r.id AND k = variable":                                                                true,
		"UPDATE t SET id = id + 100, v = NULL":                                                                          true,
		"UPDATE t SET v = id + 100":                                                                                     false,
		"UPDATE t SET id = f(id)":                                                                                       false,
		"DELETE FROM t WHERE at < variable":                                                                             false,
		"DELETE FROM t WHERE at < now()":                                                                                false,
		"DELETE FROM t WHERE e = 'a'":                                                                                   false,
		"DELETE FROM t WHERE t IS NULL":                                                                                 false,
		"DELETE FROM t WHERE id IN (SELECT id FROM u)":                                                                  false,
		"DELETE FROM t USING u WHERE t.id = 1":                                                                          false,
	} {
		if got := mustParse(t, sql).Statement(0).Writes()[0].PushedDown(classOf); got != want {
			t.Errorf("%s: got %t", sql, got)
		}
	}
}

func TestQueriesThatReadEveryShardAtOnce(t *testing.T) {
	for sql, want := range map[string]bool{
		"SELECT * FROM t":                          false,
		"SELECT * FROM t WHERE k = 1 AND id > 0":   true,
		"SELECT * FROM t WHERE k = variable":       true,
		"SELECT * FROM t WHERE k = id":             false,
		"SELECT * FROM t WHERE k = 1 OR k = 2":     false,
		"SELECT * FROM t ORDER BY 1":               true,
		"SELECT * FROM t WHERE v = 1 ORDER BY id":  true,
		"SELECT * FROM t WHERE id = 1 ORDER BY id": false,
		"SELECT DISTINCT k FROM t":                 true,
		"SELECT f(max(id)) FROM t":                 true,
		"SELECT max(id) OVER w FROM t":             false,
		"SELECT * FROM t, u ORDER BY 1":            false,
	} {
		st := mustParse(t, "DECLARE c CURSOR FOR "+sql).Statement(0)
		if got := st.ReadsAtOnce("k", classOf, func(function string) bool { return function == "max" }); got != want {
			t.Errorf("%s: got %t", sql, got)
		}
	}
}
