package script

import (
	"fmt"
	"slices"
	"testing"
)

func TestSplitForeignKeys(t *testing.T) {
	for _, c := range []struct {
		sql, rest string
		keys      []string
	}{
		{"ALTER TABLE a ADD c int", "ALTER TABLE a ADD c int", nil},
		{"ALTER TABLE ONLY s.a ADD CONSTRAINT f FOREIGN KEY (x, y) REFERENCES b (p, q) MATCH FULL ON DELETE SET NULL (x) NOT VALID", "",
			[]string{"{f b [x y] [p q] [x] n a true false false true false}"}},
		{"ALTER TABLE a ADD FOREIGN KEY (x) REFERENCES b, ADD IF NOT EXISTS c int REFERENCES s.b INITIALLY DEFERRED NOT NULL, ALTER d TYPE text",
			"ALTER TABLE a ADD IF NOT EXISTS c int NOT NULL, ALTER d TYPE text",
			[]string{"{ b [x] [] [] a a false false false false false}", "{ s.b [c] [] [] a a false true true false true}"}},
		{`CREATE TABLE a (FOREIGN KEY (x) REFERENCES b NOT VALID, x numeric(1, 0) UNIQUE DEFERRABLE, -- REFERENCES
			"Y" text CONSTRAINT y REFERENCES b (y) ON UPDATE CASCADE COLLATE "C") WITH (fillfactor = 50)`,
			`CREATE TABLE a (x numeric(1, 0) UNIQUE DEFERRABLE, "Y" text COLLATE "C") WITH (fillfactor = 50)`,
			[]string{"{ b [x] [] [] a a false false false false false}", "{y b [Y] [y] [] a c false false false false false}"}},
		{"CREATE TABLE p PARTITION OF a (x REFERENCES b) DEFAULT", "CREATE TABLE p PARTITION OF a (x REFERENCES b) DEFAULT", nil},
	} {
		st, err := ParseStatement(c.sql, 7)
		if err != nil || st.Line() != 7 {
			t.Fatalf("%s: %v", c.sql, err)
		}
		rest, keys := st.SplitForeignKeys()
		var printed []string
		for _, key := range keys {
			printed = append(printed, fmt.Sprint(key))
		}
		if rest != c.rest || !slices.Equal(printed, c.keys) {
			t.Errorf("%s\ngave %s\nand %q", c.sql, rest, printed)
		}
	}
}
