package script

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

func mustParse(t *testing.T, text string) Script {
	t.Helper()
	parsed, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%.200s\n%v", text, err)
	}
	return parsed
}

func texts(parsed Script) []string {
	var all []string
	for i := range parsed.Len() {
		all = append(all, parsed.Statement(i).String())
	}
	return all
}

func wide(text string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestFilesAsPeopleSaveThemReadAsTheCleanOne(t *testing.T) {
	const clean = "ALTER TABLE t ADD c text DEFAULT 'é\n𝄞\uFFFD';\nUPDATE t SET n = 1;\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	sameBytes := map[string]string{
		"mark":            byteOrderMark + clean,
		"CRLF":            crlf,
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"converted twice": strings.ReplaceAll(clean, "\n", "\r\r\n"),
		"UTF-16LE":        wide(byteOrderMark+crlf, binary.LittleEndian),
		"UTF-16BE":        wide(byteOrderMark+clean, binary.BigEndian),
		"Ctrl-Z":          crlf + endOfFile,
		"joined":          strings.Replace(clean, "UPDATE", byteOrderMark+"UPDATE", 1),
	}
	sameStatements := map[string]string{
		"no last semicolon": strings.TrimSuffix(clean, ";\n") + " -- done",
		"empty statements":  ";/* a; b */;" + clean + ";;",
		"goose":             "-- +goose Up\n-- +goose StatementBegin\n" + clean + "-- +goose StatementEnd\n\n-- +goose Down\nDROP TABLE t; not even SQL '",
		"down first":        "--  migrate:down\nDROP TABLE t;\n-- migrate:up\n" + clean,
		"sql-migrate":       "-- +migrate Up\n" + clean + "-- +migrate Down\nDROP TABLE t;",
		"pg_dump":           "\\restrict Ab12\n" + clean + "\\unrestrict Ab12\n",
	}
	want := mustParse(t, clean)
	for _, variants := range []map[string]string{sameBytes, sameStatements} {
		for name, file := range variants {
			if got := mustParse(t, file); !slices.Equal(texts(got), texts(want)) {
				t.Errorf("%s: got %q", name, texts(got))
			}
		}
	}
	for name, file := range sameBytes {
		if Checksum(mustParse(t, file).Text) != Checksum(clean) {
			t.Errorf("%s has another checksum", name)
		}
	}
	if got := mustParse(t, "-- nothing\n/* at all */"); got.Len() != 0 {
		t.Errorf("comments gave %q", texts(got))
	}
	for _, marker := range []string{"-- +goose NO TRANSACTION", "-- migrate:up transaction:false"} {
		if !mustParse(t, marker+"\n"+clean).Autocommit || want.Autocommit {
			t.Errorf("%s is not what decides on a transaction per statement", marker)
		}
	}
}

func TestBadFilesAreRefusedWithTheirPlace(t *testing.T) {
	tests := []struct {
		file, code string
		at         Position
	}{
		{"SELECT 1;\nALTER TABLE é ADD ADD c int", codeSyntax, Position{2, 25}},
		{"-- migrate:down\nx\n-- migrate:up\n  SELEC 1", codeSyntax, Position{4, 3}},
		{"SELECT 1;\nSELECT 'never closed" + strings.Repeat("x", 1000), codeSyntax, Position{2, 8}},
		{"CREATE TABLE t (", codeSyntax, Position{1, 17}},
		{"SELECT 1;\nSELECT 'caf\xe9'", "encoding", Position{2, 12}},
		{"SELECT 1;\x00DROP TABLE t", "encoding", Position{1, 10}},
		{wide(byteOrderMark+"SELECT 1", binary.LittleEndian) + "x", "encoding", Position{1, 9}},
		{wide(byteOrderMark+"SELECT '", binary.LittleEndian) + "\x00\xd8'\x00", "encoding", Position{1, 9}},
		{wide("SELECT 1", binary.LittleEndian), "encoding", Position{1, 2}},
		{"SELECT 1;\n\\i other.sql", "psql_command", Position{2, 1}},
		{"COPY t (a) FROM stdin;\n1\tit's\n\\.\n", "copy_stdin", Position{1, 1}},
		{"-- +goose ENVSUB ON\nSELECT '${A}'", "unsupported", Position{1, 1}},
		{strings.Repeat(";", maxTokens+1), "too_long", Position{}},
		{strings.Repeat(" ", MaxBytes+1), CodeTooLarge, Position{}},
	}
	for _, test := range tests {
		_, err := Parse([]byte(test.file))
		bad, ok := errors.AsType[*Error](err)
		if !ok || bad.Code != test.code || bad.At != test.at || len(bad.Message) > 2*maxMessageLength {
			t.Errorf("%.60q: got %#v, want %s at %v", test.file, err, test.code, test.at)
		}
	}
}

func TestAnInvisibleCauseIsNamed(t *testing.T) {
	if _, err := Parse([]byte("DROP\u00A0TABLE t")); err == nil || !strings.Contains(err.Error(), "no-break spaces") {
		t.Errorf("got %v", err)
	}
}

// chains holds ways to make a tree deep: a start, a part to repeat, a middle, and a part to repeat after it.
var chains = [][4]string{
	{"SELECT 1", "+1", "", ""},
	{"SELECT ", "(", "1", ")"},
	{"SELECT ", "f(1, ", "1", ", 2)"},
	{"SELECT ", "ARRAY[", "1", "]"},
	{"SELECT ", "NOT ", "true", ""},
	{"SELECT ", "- ", "a", ""},
	{"SELECT 1", "::int", "", ""},
	{"SELECT a", " IS NULL", "", ""},
	{"SELECT a", " COLLATE b", "", ""},
	{"SELECT a", " + t.and", "", ""},
	{"SELECT a", " + t.end + t.when", "", ""},
	{"SELECT a", " BETWEEN 1 AND 2 IS NULL", "", ""},
	{"SELECT a", " + f(1, 2)", "", ""},
	{"SELECT a", " || CASE WHEN a THEN b END", "", ""},
	{"SELECT ", "CASE WHEN a THEN ", "1", " END"},
	{"SELECT 1, 2", " UNION ALL SELECT 1, 2", "", ""},
	{"SELECT 1", " UNION SELECT 1 case", "", ""},
	{"SELECT FROM a", " JOIN a ON b AND c", "", ""},
	{"SELECT ", "(SELECT 1, ", "1", ")"},
	{"SELECT ", "(", "1", "+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1)"},
}

func TestDeepStatementsAreRefusedBeforeTheParser(t *testing.T) {
	for _, c := range chains {
		n := 2 * maxDepth / strings.Count("+"+c[3], "+")
		text := c[0] + strings.Repeat(c[1], n) + c[2] + strings.Repeat(c[3], n)
		_, err := Parse([]byte(text))
		if bad, ok := errors.AsType[*Error](err); !ok || bad.Code != "too_deep" {
			t.Errorf("%q: got %.100v", c, err)
		}
	}
	// This many terms would end the process, by any of the ways to the parser.
	fatal := "1" + strings.Repeat("+1", 50_000)
	mustParse(t, "DO $$ BEGIN ALTER TABLE t ADD c int DEFAULT "+fatal+"; END $$")
	if _, err := ParseExpression(fatal); err == nil || Quirks("UPDATE t SET k = "+fatal, sqltext.Name{Name: "t"}, "k") != nil {
		t.Error("a deep expression was parsed")
	}
}

func TestLongFlatStatementsAreRead(t *testing.T) {
	const n = 5000
	for _, text := range []string{
		"INSERT INTO t VALUES (0, 'a')" + strings.Repeat(", (1 + 1, 'b'::text)", n),
		"SELECT FROM t WHERE a = 0" + strings.Repeat(" OR a = 1 AND NOT b", n),
		"SELECT CASE" + strings.Repeat(" WHEN a = 1 THEN 2", n) + " END",
		strings.Repeat("SELECT 1 UNION SELECT 2;", n),
	} {
		mustParse(t, text)
	}
}

func TestErrorsAreTracedThroughReplacedNames(t *testing.T) {
	alter, _ := mustParse(t, "SELECT 1;\nALTER TABLE \"é\" OWNER TO x,\n  ADD c nosuchtype, OWNER TO y").Statement(1).Command.(AlterTable)
	text := alter.RenderActions(func(a Action) bool { return a.Kind == AddColumn }, Substitution{
		Relation: func(name sqltext.Name) sqltext.Name { return sqltext.Name{Schema: "hidden", Name: name.Name} },
	})
	if want := `ALTER TABLE hidden."é" ADD c nosuchtype`; text.SQL != want {
		t.Fatalf("got %s, want %s", text.SQL, want)
	}
	if got := text.Locate(30); got != (Position{3, 9}) {
		t.Errorf("the type is at %v", got)
	}
}

func TestActionsAreTakenApart(t *testing.T) {
	tests := []struct {
		action           string
		kind             ActionKind
		bare, expression string
	}{
		{`ADD c text CONSTRAINT u UNIQUE DEFERRABLE DEFAULT f(1, 'a') COLLATE "C" CHECK (c <> '') NOT NULL`, AddColumn,
			`ADD c text DEFAULT f(1, 'a') COLLATE "C" NOT NULL`, "f(1, 'a')"},
		{"ADD c int REFERENCES u ON DELETE SET DEFAULT", AddColumn, "ADD c int", ""},
		{"ALTER c TYPE int[] USING ARRAY[c, t.using] /* a, b */", RetypeColumn, "ALTER c TYPE int[]", "ARRAY[c, t.using]"},
		{"ADD UNIQUE USING INDEX i", AdoptIndex, "ADD UNIQUE USING INDEX i", ""},
		{"SET (fillfactor = 70, toast.autovacuum_enabled = off)", AlterStorage, "SET (fillfactor = 70, toast.autovacuum_enabled = off)", ""},
		{"SET UNLOGGED", Restructure, "SET UNLOGGED", ""},
	}
	for _, test := range tests {
		alter, _ := mustParse(t, "ALTER TABLE IF EXISTS ONLY s . t DROP x, "+test.action+", DROP y").Statement(0).Command.(AlterTable)
		if a := alter.Actions[1]; a.Kind != test.kind || a.Bare != test.bare || a.Expression.String() != test.expression {
			t.Errorf("%s: got %d, %q, %q", test.action, a.Kind, a.Bare, a.Expression)
		}
	}
}

func TestWritesStayOnShardsOnlyIfJoinedOnTheKey(t *testing.T) {
	keys := map[string]string{"t": "k", "u": "k", "c": "id", "ref": ""}
	tests := map[string]bool{
		"UPDATE t SET n = 1":           true,
		"UPDATE t SET k = 1":           false,
		"UPDATE t SET n = DEFAULT":     false,
		"UPDATE t SET n = public.t.id": false,
		"UPDATE t x SET n = u.n FROM u WHERE x.k = u.k AND x.id = u.id":                       true,
		"UPDATE t SET n = u.n FROM u WHERE t.id = u.id":                                       false,
		"UPDATE t SET n = u.n FROM u WHERE t.k = u.k OR t.id = u.id":                          false,
		"UPDATE t SET n = c.n FROM u JOIN c ON c.id = u.k WHERE u.k = t.k":                    true,
		"UPDATE t SET n = 1 FROM u LEFT JOIN c ON c.id = u.k WHERE u.k = t.k":                 true,
		"UPDATE t SET n = 1 FROM u LEFT JOIN c ON c.id = u.k WHERE c.id = t.k":                false,
		"UPDATE t SET n = 1 FROM u FULL JOIN c ON c.id = u.k WHERE u.k = t.k":                 false,
		"UPDATE t SET n = ref.n FROM ref WHERE ref.id = t.n":                                  true,
		"UPDATE t SET n = v.b FROM (VALUES (1, 2)) v (a, b) WHERE v.a = t.n":                  true,
		"UPDATE t SET n = (SELECT max(n) FROM t)":                                             false,
		"UPDATE t SET n = (SELECT max(n) FROM t WHERE t.k = t.k)":                             false,
		"UPDATE t SET n = (SELECT count(*) FROM u WHERE u.k = t.k)":                           true,
		"UPDATE t SET n = s.n FROM (SELECT k, max(n) n FROM u GROUP BY k) s WHERE s.k = t.k":  false,
		"DELETE FROM t WHERE NOT EXISTS (SELECT FROM u WHERE u.k = t.k)":                      true,
		"DELETE FROM t USING u WHERE EXISTS (SELECT FROM c WHERE c.id = t.k AND c.id = u.k)":  false,
		"DELETE FROM t WHERE id IN (SELECT id FROM u WHERE u.k = t.k UNION SELECT id FROM u)": false,
		"DELETE FROM t a USING t b WHERE a.k = b.k AND a.ctid < b.ctid":                       true,
		"INSERT INTO u (id, k) SELECT id, k FROM t WHERE n > 0":                               true,
		"INSERT INTO u (k, id) SELECT id, k FROM t":                                           false,
		"INSERT INTO u (k, id) SELECT k, id FROM t LIMIT 5":                                   false,
		"INSERT INTO u (k, id) SELECT k, row_number() OVER () FROM t":                         false,
		"INSERT INTO u (k) SELECT c.id FROM ref LEFT JOIN c ON c.n = ref.n":                   false,
		"INSERT INTO u (k) SELECT t.k FROM t JOIN u USING (k) ON CONFLICT (k) DO NOTHING":     true,
		"INSERT INTO u (k) VALUES (1)":                                                        false,
		"INSERT INTO u SELECT * FROM t":                                                       false,
		"WITH gone AS (DELETE FROM u) UPDATE t SET n = 1":                                     false,
	}
	for sql, want := range tests {
		query, _ := mustParse(t, sql).Statement(0).Command.(Query)
		if got := query.Write.StaysOnShards(func(name sqltext.Name) string { return keys[name.Name] }); got != want {
			t.Errorf("%s: got %t", sql, got)
		}
	}
}

func TestBlocksShowTheirDefinitionsAndQueries(t *testing.T) {
	block, _ := mustParse(t, `DO $$ BEGIN
		IF NOT EXISTS (SELECT FROM pg_constraint) THEN ALTER TABLE t ADD CHECK (n > 0); END IF;
		CREATE TABLE copy AS SELECT * FROM u;
	EXCEPTION WHEN duplicate_object THEN DROP TYPE e; END $$`).Statement(0).Command.(Block)
	var definitions []Statement
	for st := range block.Statements() {
		if len(st.Targets)+len(st.Objects) > 0 {
			definitions = append(definitions, st)
		}
	}
	const want = "[ALTER TABLE t ADD CHECK (n > 0) CREATE TABLE copy AS SELECT * FROM u DROP TYPE e] [pg_constraint copy u]"
	if got := fmt.Sprint(definitions, block.Queried); got != want {
		t.Errorf("got %s", got)
	}
}

func treeDepth(node proto.Message) int {
	deepest := 0
	walk(node, func(child proto.Message) bool {
		if _, wrapper := child.(*pg.Node); child == node || !wrapper {
			return true
		}
		deepest = max(deepest, treeDepth(child))
		return false
	})
	return 1 + deepest
}

// FuzzParse checks that no file crashes the package, and that replacing nothing changes no statement's tokens.
func FuzzParse(f *testing.F) {
	for _, c := range chains {
		f.Add([]byte(c[0] + c[1] + c[1] + c[2] + c[3] + c[3]))
	}
	for _, seed := range []string{
		`ALTER TABLE ONLY (U&"d!0061" UESCAPE '!') ADD c int DEFAULT now() UNIQUE REFERENCES u DEFERRABLE, ALTER d TYPE int USING current_time(1)`,
		"ALTER TABLE t ADD c int GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME a.b), DETACH PARTITION p",
		"-- +goose Up\r\nCREATE UNIQUE INDEX CONCURRENTLY ON a.b.c (d); VACUUM (FULL) t (a), u; CLUSTER i ON t; REINDEX INDEX i",
		"DO $x$ BEGIN EXECUTE 'DELETE FROM t'; DROP TABLE t CASCADE; END $x$; COMMENT ON COLUMN t.c IS E'\\'';",
		"INSERT INTO t (k) VALUES ($1) ON CONFLICT (k) WHERE a DO UPDATE SET (a, b) = (excluded.k, 1) RETURNING *",
		"MERGE INTO t USING s ON a WHEN MATCHED AND b THEN DELETE; UPDATE t SET k = 1 WHERE CURRENT OF c; COPY t TO 'f' (HEADER)",
		"CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1 FROM t; END; CREATE SCHEMA s CREATE TABLE t (); SET CONSTRAINTS a IMMEDIATE",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		parsed, err := Parse(file)
		if _, known := errors.AsType[*Error](err); err != nil && !known {
			t.Fatalf("an error of type %T: %v", err, err)
		}
		if again, err := Parse([]byte(parsed.Text)); err != nil || !slices.Equal(texts(again), texts(parsed)) {
			t.Fatalf("its text reads as %q, %v", texts(again), err)
		}
		same := Substitution{Relation: func(name sqltext.Name) sqltext.Name { return name }}
		for i := range parsed.Len() {
			st := parsed.Statement(i)
			text := st.Render(same)
			if rendered, err := Parse([]byte(text.SQL)); err != nil || rendered.Len() != 1 {
				t.Fatalf("%s\nbecame %s\n%v", st, text.SQL, err)
			}
			if depth := treeDepth(st.tree); depth > 4*maxDepth || text.Locate(1) != st.Start() {
				t.Fatalf("%s\nis %d deep, and starts at %v", st, depth, text.Locate(1))
			}
			st.Quirks(sqltext.Name{Name: "t"}, "k")
			Mentions(st.String())
			for inner := range ReadBody(st.String()).Statements() {
				inner.HasUnknownParts()
			}
			switch cmd := st.Command.(type) {
			case AlterTable:
				cmd.WithoutInlineReferences().RenderActions(func(a Action) bool { return a.Kind == cmd.Actions[0].Kind }, same)
			case CreateIndex:
				cmd.Blocking(same)
			case Query:
				if cmd.Write != nil {
					cmd.Write.StaysOnShards(func(sqltext.Name) string { return "k" })
				}
			}
		}
	})
}
