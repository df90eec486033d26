package script_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/sql/script"
)

func TestQueriesOfABody(t *testing.T) {
	t.Parallel()
	got := script.Queries(`DECLARE n int;
	BEGIN
		INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET v = 2 RETURNING k, v INTO STRICT a, b;
		IF EXISTS (SELECT FROM t) THEN
			PERFORM 1 FROM t FOR UPDATE SKIP LOCKED;
		END IF;
		FOR r IN SELECT * FROM t LOOP
			SELECT count(*) INTO n FROM u WHERE note = 'update; delete';
		END LOOP;
	END`)
	want := []string{
		"INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET v = 2 RETURNING k, v",
		"SELECT FROM t",
		"SELECT 1 FROM t FOR UPDATE SKIP LOCKED",
		"SELECT * FROM t",
		"SELECT count(*) FROM u WHERE note = 'update; delete'",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestBodiesShowWhatTheyExecute(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{
		`BEGIN EXECUTE 'DROP TABLE ' || quote_ident('T'); END`:                                `[DROP TABLE "T"] [] [] false`,
		`BEGIN EXECUTE format('ALTER TABLE %2$I DROP %1$I', r.name, 't'); END`:                "[ALTER TABLE t DROP not_written_out] [] [] false",
		`BEGIN q := 'ALTER TABLE IF EXISTS ONLY s.t ' || action; EXECUTE q; END`:              "[] [] [s.t] false",
		`BEGIN EXECUTE format('DELETE FROM t WHERE n %% 2 = %L', '1') USING x; COMMIT; END`:   "[] [DELETE FROM t WHERE n % 2 = '1'] [] true",
		`BEGIN note := 'DROP TABLE t'; CREATE TEMP TABLE x () ON COMMIT DROP; PERFORM 1; END`: "[CREATE TEMP TABLE x () ON COMMIT DROP] [SELECT 1] [] false",
		`BEGIN EXECUTE format(; EXECUTE quote_ident; EXECUTE format('%9$s %'); EXECUTE`:       "[] [] [] false",
	} {
		b := script.ReadBody(body)
		var definitions, queries []script.Statement
		for st := range b.Statements() {
			switch st.Command.(type) {
			case script.Calls:
			case script.Query:
				queries = append(queries, st)
			default:
				definitions = append(definitions, st)
			}
		}
		if got := fmt.Sprint(definitions, queries, b.Altered, b.Commits); got != want {
			t.Errorf("%s\n got %s\nwant %s", body, got, want)
		}
	}
}

func TestLoopsAndCursorsAppearAsDeclareAndClose(t *testing.T) {
	t.Parallel()
	var got []string
	for st := range script.ReadBody(`DECLARE c NO SCROLL CURSOR (a int) FOR SELECT FROM one;
	BEGIN
		FOR i IN 1..(SELECT max(n) FROM t) LOOP
			<<inside>> FOR r IN c(1) LOOP TRUNCATE u; END LOOP inside;
		END LOOP;
		IF a THEN OPEN d FOR EXECUTE 'TABLE ' || 'two' USING b; END IF;
		CLOSE d;
	END`).Statements() {
		switch cmd := st.Command.(type) {
		case script.Query:
			if cmd.Cursor != "" {
				got = append(got, fmt.Sprint(cmd.Cursor, st.Relations))
			}
		case script.CloseCursor, script.Truncate:
			got = append(got, st.String())
		}
	}
	if want := []string{"loop 2[one]", "TRUNCATE u", `CLOSE "loop 2"`, `CLOSE "loop 1"`, "d[two]", "CLOSE d"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
