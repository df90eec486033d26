package script

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// sampleNames knows t and u in one group, far in another, and the reference table ref.
type sampleNames struct{}

func (sampleNames) Table(name sqltext.Name) *ShardedTable {
	group, known := map[string]int32{"t": 1, "u": 1, "far": 2, "ref": 0}[name.Name]
	if !known {
		return nil
	}
	table := &ShardedTable{Name: name, Group: group, Columns: []ShardedColumn{{Name: "k"}, {Name: "id", Indexed: true}, {Name: "n"}}}
	if group != 0 {
		table.Key = "k"
	}
	if name.Name == "u" {
		table.Columns[1].Default, table.Triggers = "nextval('s')", map[Verb]string{Delete: "audit"}
	}
	return table
}

func (sampleNames) RunsOnWorkers(f sqltext.Name) bool {
	return slices.Contains([]string{"count", "rank"}, f.Name)
}
func (sampleNames) HasOneValue(f sqltext.Name) bool         { return f.Name == "now" }
func (sampleNames) IsFunction(name string) bool             { return name == "leak" }
func (sampleNames) WorkersHaveOperator(o sqltext.Name) bool { return o.Name != "<~>" }
func (sampleNames) WorkersHaveType(n sqltext.Name) bool     { return n.Name != "regclass" }

func prove(sql string) (*Direct, error) {
	_, literals, _ := AppendShape(nil, nil, sql)
	return ProveDirect(sql, literals, sampleNames{})
}

func TestProofFindsTheKeys(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT FROM t WHERE n = 1 AND (id > 2 AND $1 = k)":                                                 "p0",
		"SELECT FROM t JOIN u USING (k) LEFT JOIN ref ON ref.id = u.n WHERE t.k = 1":                        "l0",
		"SELECT FROM t, u WHERE t.k = 1 AND u.k IN (2, 3)":                                                  "l0 l1 l2",
		"SELECT (SELECT count(*) FROM u WHERE u.k = t.k) FROM t WHERE k = now()":                            "v0",
		"INSERT INTO u (k) VALUES (1), ($1)":                                                                "l0 p0",
		"INSERT INTO t SELECT k, id FROM u WHERE k = $2":                                                    "p1",
		"MERGE INTO t USING (SELECT $1::int AS k) s ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k)": "p0",
		"UPDATE t SET n = 1 WHERE id = $1":                                                                  "lookup",
	} {
		proof, err := prove(sql)
		if err != nil {
			t.Errorf("%s: %v", sql, err)
			continue
		}
		var keys []string
		for _, key := range proof.Keys {
			keys = append(keys, fmt.Sprintf("%c%d", key.Kind, key.Index))
		}
		if proof.Lookup != nil {
			keys = append(keys, "lookup")
		}
		if slices.Sort(keys); strings.Join(slices.Compact(keys), " ") != want {
			t.Errorf("%s has the keys %v, want %s", sql, keys, want)
		}
	}
}

func TestProofSaysWhyNot(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT FROM t WHERE k = 1 OR n = 1":                                       "Compare k of t",
		"SELECT FROM t WHERE NOT k = 1":                                            "Compare k of t",
		"SELECT FROM t LEFT JOIN ref ON t.k = 1":                                   "Compare k of t",
		"SELECT FROM t JOIN u ON u.id = t.id WHERE t.k = 1":                        "Join u on k too",
		"SELECT FROM t RIGHT JOIN u ON u.k = t.k AND t.k = 1":                      "Join u on k too",
		"SELECT FROM (SELECT k, rank() OVER () FROM t) s WHERE k = 1":              "Compare k of t",
		"SELECT FROM t WHERE EXISTS (SELECT FROM ref WHERE t.k = 1)":               "Compare k of t",
		"SELECT FROM t, far WHERE t.k = 1 AND far.k = 1":                           "not colocated",
		"WITH t AS (SELECT 1 AS k) SELECT FROM t WHERE k = 1":                      "no distributed table",
		"SELECT FROM t, local WHERE k = 1":                                         "local is not on the workers",
		"SELECT FROM t, ref WHERE t.k = 1 FOR UPDATE":                              "locks rows of the reference table",
		"UPDATE ref SET n = 1 FROM t WHERE t.k = 1":                                "writes the reference table",
		"DELETE FROM u WHERE k = 1":                                                "The trigger audit",
		"INSERT INTO t (k) VALUES (1 + 1)":                                         "neither a constant",
		"INSERT INTO u (k) SELECT k FROM t WHERE k = 1":                            "The default of u.id",
		"SELECT leak(n) FROM t WHERE k = 1":                                        "It calls leak",
		"SELECT t.leak FROM t WHERE k = 1":                                         "could be a call",
		"SELECT n <~> 1 FROM t WHERE k = 1":                                        "own operator",
		"SELECT n::regclass FROM t WHERE k = 1":                                    "the type regclass",
		"SELECT xmin FROM t WHERE k = 1":                                           "system column",
		"MERGE INTO t USING ref ON t.n = ref.n WHEN MATCHED THEN DELETE":           "Compare k of t",
		"MERGE INTO t USING ref ON t.k = 1 WHEN NOT MATCHED BY SOURCE THEN DELETE": "every shard",
	} {
		if _, err := prove(sql); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", sql, err, want)
		}
	}
}
