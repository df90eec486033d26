package migration

import (
	"fmt"
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/script"
)

func TestNames(t *testing.T) {
	for query, want := range map[string]string{
		"CREATE TABLE t (LIKE u); TRUNCATE t; ANALYZE t; CREATE TABLE c AS TABLE t":    "",
		"CREATE TABLE c (k int REFERENCES s.t); CREATE TABLE p PARTITION OF u DEFAULT": "s.t refers, u defines, ",
		"CREATE TEMP TABLE t (k int); CREATE INDEX ON t (k); DROP TABLE t, public.t":   "public.t defines, ",
		"GRANT SELECT ON t TO PUBLIC; REINDEX INDEX i; ALTER TYPE s.e ADD VALUE 'a'":   "t adorns, i adorns, e redefines, ",
	} {
		parsed, err := script.ParseQuery([]byte(query))
		if err != nil {
			t.Fatal(err)
		}
		var statements []script.Statement
		for i := range parsed.Len() {
			statements = append(statements, parsed.Statement(i))
		}
		got := ""
		for _, name := range Names(statements) {
			got += fmt.Sprintf("%s %s, ", name.Name, []string{"defines", "refers", "adorns", "redefines"}[name.Use])
		}
		if got != want {
			t.Errorf("%s\ngave %s", query, got)
		}
	}
}
