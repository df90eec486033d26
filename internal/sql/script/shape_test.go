package script

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestShapes(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT  a1, $1 /* 'x' */ FROM \"t 2\" -- 3\n WHERE b = 'it''s';": `SELECT a1, $1 FROM "t 2" WHERE b = ?`,
		`SELECT E'\'', $a$ $$ $a$, x'1f', 1.5e-3, .5, 'a'` + "\n'b'":      "SELECT ?, ?, ?, ?, ?, ?",
		"SELECT 1 IN (1, 2, 3)":                             "SELECT ? IN (?, …)",
		"INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')": "INSERT INTO t VALUES (?, ?), …",
		"SELECT 'open":                                      "",
		"SELECT 0x1F":                                       "",
		"SELECT -2147483648":                                "",
	} {
		shape, _, understood := AppendShape(nil, nil, sql)
		if got := ShowShape(string(shape)); understood != (want != "") || understood && got != want {
			t.Errorf("%s has the shape %q (%t), want %q", sql, got, understood, want)
		}
	}
}

// A constant of a known shape reaches a worker without being parsed, so PostgreSQL must end it where the shape does.
func TestShapeFindsTheScannersConstants(t *testing.T) {
	parts := []string{"'", "'", "''", "E'", `\`, "$$", "$a$", `"`, "--", "/*", "*/", "\n", " ", " ", "a", "1", ".", "e", "-", ",", "é"}
	random, compared := rand.New(rand.NewPCG(18, 0)), 0
	for range 50_000 {
		var text strings.Builder
		for range 1 + random.IntN(8) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		_, literals, understood := AppendShape(nil, nil, text.String())
		src, err := scan(text.String())
		if !understood || err != nil {
			continue
		}
		var got, want []string
		for _, literal := range literals {
			got = append(got, literal.Text)
		}
		for i, token := range src.tokens {
			if slices.Contains(constantTokens, token.kind()) {
				want = append(want, src.slice(span{i, i + 1}))
			}
		}
		if compared++; !slices.Equal(got, want) {
			t.Fatalf("%q has the constants %q, want %q", text.String(), got, want)
		}
	}
	if compared < 5000 {
		t.Errorf("only %d texts were compared", compared)
	}
}
