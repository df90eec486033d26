package script

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// numbered repeats an item, with its number in place of each #.
func numbered(item string, n int) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.ReplaceAll(item, "#", fmt.Sprint(i)))
	}
	return text.String()
}

func TestLongListsAreParsedWithoutTheirRepeats(t *testing.T) {
	for _, test := range []struct{ start, item, odd, end string }{
		{"INSERT INTO t VALUES (0, 0)", ", (-#, (SELECT id FROM u WHERE v = 'é#')), (NULL, '#'::text)", ", (1, odd())", " ON CONFLICT DO NOTHING"},
		{"DELETE FROM t WHERE id IN (0", ", #", ", odd()", ")"},
		{"DELETE FROM t WHERE id = ANY (ARRAY[0", ", #", ", odd()", "])"},
		{"DELETE FROM t WHERE false", " OR (k = # AND id = #)", " OR odd()", ""},
		{"UPDATE t SET v = CASE", " WHEN id = # OR n = # THEN '#'", " WHEN odd() THEN 'a'", " END"},
	} {
		half := numbered(test.item, abridgeAbove/3)
		sql := test.start + half + test.odd + half + test.end
		st := mustParse(t, sql).Statement(0)
		if kept := st.src.keptTokens(); kept > 100 || fmt.Sprint(st.Functions) != "[odd]" || st.Render(Substitution{}).SQL != sql {
			t.Errorf("%s: %d tokens were parsed, with the calls %v", test.start, kept, st.Functions)
		}
		if st.Writes()[0].OneRow() {
			t.Errorf("%s is taken for one row", test.start)
		}
	}
}

func TestNothingRestsOnWhatTheParserDidNotGet(t *testing.T) {
	rows := numbered(", (#, now(), x.now, current_date)", abridgeAbove/10)
	update := mustParse(t, "UPDATE t SET n = 1 FROM (VALUES (0)"+rows+", (1, 'now'), (1, 'a')) v").Statement(0)
	frozen := update.Render(Substitution{Constants: map[string]string{"now()": "A", "current_date": "B"}}).SQL
	if strings.Contains(frozen, "now()") || strings.Contains(frozen, "current_date") || strings.Count(frozen, "x.now") != abridgeAbove/10 {
		t.Errorf("got %.300s", frozen)
	}
	if update.Writes()[0].StaysOnShards(func(sqltext.Name) string { return "k" }) {
		t.Error("'now' was overlooked")
	}

	upsert := mustParse(t, "INSERT INTO t VALUES (0)"+rows+" ON CONFLICT (k) DO NOTHING").Statement(0)
	if quirks := upsert.Quirks(sqltext.Name{Name: "t"}, "k"); len(quirks) != 1 || !strings.HasSuffix(quirks[0].Rewrite, upsert.String()) {
		t.Errorf("the rewrite lacks rows: %.300v", quirks)
	}

	_, err := Parse([]byte("INSERT INTO t VALUES ('é')" + rows + ",\n(1 1)" + rows))
	if bad, ok := errors.AsType[*Error](err); !ok || bad.At != (Position{2, 4}) {
		t.Errorf("got %v", err)
	}
}

func TestAStatementThatCannotBeAbridgedIsRefused(t *testing.T) {
	sql := "SELECT 1 IN (0" + numbered(", a#", maxTreeTokens/2) + ")"
	_, err := Parse([]byte("SELECT 1;\n" + sql))
	if bad, ok := errors.AsType[*Error](err); !ok || bad.Code != CodeTooLong || bad.At != (Position{2, 1}) {
		t.Errorf("got %v", err)
	}
	refused := false
	for st := range ReadBody("BEGIN " + sql + "; END").Statements() {
		unsupported, _ := st.Command.(Unsupported)
		refused = refused || unsupported.Code == CodeTooLong
	}
	if !refused {
		t.Error("a body hides the statement")
	}
}
