package changes

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

// changeGrammar gives the choices for each <symbol>. Names come from small sets, so that statements often
// build on each other and sometimes clash. It holds nothing that only a plain table could do.
var changeGrammar = map[string][]string{
	"statement": {
		"ALTER TABLE <table> <action>", "ALTER TABLE <table> <action>", "ALTER TABLE <table> <action>",
		"ALTER TABLE <table> <action>, <action>", "ALTER TABLE <table> ADD <definition>, <action>",
		"ALTER TABLE <table> RENAME <column> TO <column>",
		"ALTER TABLE <table> RENAME CONSTRAINT <name> TO <name>",
		"CREATE INDEX ON <table> (<column>)",
		"CREATE UNIQUE INDEX IF NOT EXISTS <index> ON <table> (k, <column>, id) WHERE <column> IS NOT NULL",
		"CREATE UNIQUE INDEX <index> ON <table> (k, <column>); ALTER TABLE <table> ADD UNIQUE USING INDEX <index>",
		"DROP INDEX IF EXISTS <index>", "ALTER INDEX IF EXISTS <index> RENAME TO <index>",
		"UPDATE <table> SET <column> = <value> WHERE id % 3 = 0",
		"UPDATE <table> x SET <column> = y.id FROM <table> y WHERE y.k = x.k AND y.id = x.id + 20",
		"DELETE FROM u WHERE <column>::text = '7'",
		"ALTER TABLE t RENAME TO swap; ALTER TABLE u RENAME TO t; ALTER TABLE swap RENAME TO u",
	},
	"action": {
		"ADD <definition>", "ADD IF NOT EXISTS <column> <type>", "DROP IF EXISTS <column> CASCADE",
		"ALTER <column> TYPE <type>", "ALTER <column> TYPE <type> USING <column>::text::int",
		"ALTER <column> SET DEFAULT <value>", "ALTER <column> DROP DEFAULT", "ALTER <column> SET NOT NULL", "ALTER <column> DROP NOT NULL",
		"ALTER <column> SET STATISTICS 50", "SET (fillfactor = 60)", "REPLICA IDENTITY FULL",
		"ADD <constraint>", "ADD CONSTRAINT <name> <constraint>", "DROP CONSTRAINT IF EXISTS <name> CASCADE", "VALIDATE CONSTRAINT <name>",
	},
	"definition": {
		"<new> <type>", "<new> <type> NOT NULL DEFAULT <value>", "<new> <type> DEFAULT <value> CHECK (<column> IS NOT NULL)",
		"<new> bigint GENERATED ALWAYS AS (id * 2) STORED",
	},
	"constraint": {
		"CHECK (<column>::text <> '0')", "CHECK (<column>::text <> '3') NOT VALID", "UNIQUE (k, <column>)", "UNIQUE (<column>, k, id) DEFERRABLE",
		"FOREIGN KEY (k, id) REFERENCES <table> NOT VALID", "FOREIGN KEY (k, id) REFERENCES t ON DELETE CASCADE",
	},
	"table":  {"t", "t", "u"},
	"column": {"n", "n", "v", "v", "<new>"},
	"new":    {"a", `"B c"`, "n"},
	"type":   {"int", "bigint", "text", "varchar(8)", "numeric(6, 1)", "positive"},
	"value":  {"1", "2 + 1", "length('seven')", "NULL"},
	"name":   {"one", "one", "two", "t_n_check"},
	"index":  {"i", "i", "j", "t_n_idx"},
}

func expand(random *rand.Rand, text string) string {
	var sql strings.Builder
	for {
		before, rest, found := strings.Cut(text, "<")
		sql.WriteString(before)
		if !found {
			return sql.String()
		}
		symbol, after, _ := strings.Cut(rest, ">")
		if choices, known := changeGrammar[symbol]; known {
			sql.WriteString(expand(random, choices[random.IntN(len(choices))]))
		} else {
			sql.WriteString("<" + symbol + ">")
		}
		text = after
	}
}

// checkRandomChanges wants each script to succeed on both the cluster and the twin, or on neither.
func checkRandomChanges(t *testing.T, seed uint64, scripts int) {
	t.Helper()
	l := lab.New(t, rig.Options{})
	l.Prepare("CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
	random := rand.New(rand.NewPCG(seed, 0))
	var history []string
	for range scripts {
		sql := expand(random, "<statement>"+strings.Repeat("; <statement>", random.IntN(3)/2))
		refusal, job := l.OnTwin(sql), l.Try(sql)
		if (refusal == nil) != (job.State == jobs.Succeeded) {
			t.Fatalf("after\n%s\n\n%s\nthe twin: %v\nthe cluster: %s", strings.Join(history, ";\n"), sql, refusal, job.Error)
		}
		if refusal == nil {
			history = append(history, sql)
		}
		if job.ID != 0 {
			l.Compare(strings.Join(history, ";\n"))
		}
	}
	if len(history) < scripts/4 {
		t.Errorf("only %d of %d scripts succeeded, which shows little", len(history), scripts)
	}
}

func TestRandomChangesMatchTheTwin(t *testing.T) {
	t.Parallel()
	for _, seed := range rig.Variants[uint64](0, 1) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkRandomChanges(t, seed, 40) })
	}
}
