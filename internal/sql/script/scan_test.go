package script

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

// FuzzWindows checks that a text has the same tokens however it is cut into windows.
func FuzzWindows(f *testing.F) {
	for _, seed := range []string{
		`SELECT 'a, b', 'it''s; ok', E'a\', b', e'\\', "x, ""y", b'01', x'ff', n'a b' FROM t`,
		"SELECT E'a' \n 'b\\', c', 'd'\n'e\\', f, E'g' -- h, i\n 'j\\', k', l -- m, 'n\n",
		"SELECT $$a, b$$, $x$ $$, $x$, $1, a$b$, c, $é$ , $é$, 1e+5, 1.e3, a+-- b, c\n1",
		"SELECT /* a, /* b, ' */ c, */ 1, 2*/* ; */3, U&'d!0061, b' UESCAPE '!', U&\"a b\", note'a\\', b",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		text, err := Decode([]byte(file))
		if err != nil {
			return
		}
		whole, err := scanWindows(text, len(text), maxTokens)
		if err != nil {
			return
		}
		cut, err := scanWindows(text, 1, maxTokens)
		if err != nil || !slices.EqualFunc(cut.tokens, whole.tokens, func(a, b token) bool { return a.start == b.start && a.code == b.code }) {
			t.Fatalf("%q is scanned otherwise in windows: %v", text, err)
		}
	})
}

func TestPlacesAreRightFarIntoAFile(t *testing.T) {
	before := strings.Repeat("SELECT 'é'; -- it's\n", windowBytes/5)
	for _, last := range []string{"SELECT é 'never closed", "SELECT é, FROM"} {
		_, err := Parse([]byte(before + last))
		if bad, ok := errors.AsType[*Error](err); !ok || bad.At.Line != windowBytes/5+1 || bad.At.Column != strings.LastIndexAny(last, "'F") {
			t.Errorf("%s: got %v", last, err)
		}
	}
}

func TestSemicolonsInsideAStatementDoNotEndIt(t *testing.T) {
	want := []string{
		"CREATE RULE r AS ON INSERT TO t DO (DELETE FROM u; NOTIFY c)",
		"CREATE OR REPLACE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; SELECT begin atomic FROM t; END",
		"CREATE PROCEDURE p() BEGIN ATOMIC END",
		"BEGIN", "SELECT begin atomic", "END",
	}
	if got := texts(mustParse(t, strings.Join(want, ";"))); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestLocalSettingsEndAtACommit(t *testing.T) {
	parsed := mustParse(t, "SET a = 1; SET LOCAL b = 1; SELECT f(); COMMIT; SELECT set_config('c', '1', true); RESET d; COMMIT")
	for before, want := range map[int]string{0: "", 3: "ab", 6: "acd", 7: "ad"} {
		var got string
		for st := range parsed.Settings(before) {
			setting, _ := st.Command.(Setting)
			got += setting.Name
		}
		if got != want {
			t.Errorf("before statement %d: got %q, want %q", before, got, want)
		}
	}
}
