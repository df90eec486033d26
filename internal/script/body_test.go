package script_test

import (
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/script"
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
