package plans

import (
	"net/http"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestAPlanNamesAllTheDataThatGoes(t *testing.T) {
	l := lab.New(t, rig.Options{})
	l.Change("ALTER TABLE u ADD twice int GENERATED ALWAYS AS (n * 2) STORED; ALTER TABLE u ADD FOREIGN KEY (k, id) REFERENCES t ON DELETE CASCADE")
	l.Coordinator.Exec("CREATE ROLE leaver; GRANT leaver TO " + rig.ConsoleRole + "; CREATE TABLE leavers (); ALTER TABLE leavers OWNER TO leaver")
	l.Owner.Exec(`CREATE TABLE parted (n int) PARTITION BY LIST (n); CREATE TABLE part PARTITION OF parted DEFAULT;
		CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child () INHERITS (parent); CREATE MATERIALIZED VIEW summary AS TABLE parent;
		CREATE TABLE holder (p parent); CREATE TABLE follower (id int REFERENCES parent ON DELETE CASCADE); CREATE TABLE keeper (id int REFERENCES parent);
		CREATE TABLE computed (a int, b int GENERATED ALWAYS AS (a) STORED); CREATE TYPE pair AS (a int); CREATE TABLE pairs OF pair;
		CREATE SCHEMA side; CREATE TYPE side.mood AS ENUM (); CREATE TYPE mood AS ENUM (); CREATE TABLE moods (far side.mood, near mood)`)
	for sql, want := range map[string]string{
		"DROP TABLE parted":                   "drops part; drops parted",
		"DROP TABLE parent CASCADE":           "drops child; drops column p of holder; drops parent; drops summary",
		"ALTER TABLE computed DROP a CASCADE": "drops column a of computed; drops column b of computed",
		"ALTER TABLE u DROP n CASCADE":        "drops column n of u; drops column twice of u",
		"DROP TYPE pair CASCADE":              "drops pairs",
		"DROP TYPE mood CASCADE":              "drops column near of moods",
		"DROP SCHEMA side CASCADE":            "drops column far of moods; drops schema side",
		"DROP OWNED BY leaver":                "drops leavers",
		"TRUNCATE parted":                     "also empties part; empties parted",
		"TRUNCATE parent CASCADE":             "also empties child; also empties follower; also empties keeper; empties parent",
		"TRUNCATE t CASCADE":                  "also empties u; empties t",
		"DELETE FROM parent":                  "deletes every row of parent; may also delete rows of follower",
		"DELETE FROM t WHERE k = 1":           "deletes rows of t; may also delete rows of u",
		"CREATE TABLE s (); DROP TABLE s":     "",
	} {
		plan := l.Save("/changes/plan", "sql", sql)
		var got []string
		for _, hazard := range plan.Hazards {
			does, _, _ := strings.Cut(strings.TrimPrefix(hazard.Message, "Line 1 "), ",")
			got = append(got, strings.TrimSuffix(strings.ReplaceAll(does, "public.", ""), "."))
		}
		if strings.Join(got, "; ") != want || len(plan.Problems) > 0 {
			t.Errorf("%s: %v\n got %s\nwant %s", sql, plan.Problems, strings.Join(got, "; "), want)
		}
	}

	l.Owner.Exec("CREATE SCHEMA big; DO $$ BEGIN FOR n IN 10..45 LOOP EXECUTE format('CREATE TABLE big.t%s ()', n); END LOOP; END $$")
	l.Get(l.Save("/changes/plan", "sql", "DROP SCHEMA big CASCADE; DROP TABLE keeper").Path("")).Want(http.StatusOK, "drops big.t45,", "drops public.keeper,")
}

func TestAPlanIsNotStaleWhileItsEffectsAreTheSame(t *testing.T) {
	l := lab.NewEmpty(t, rig.Options{})
	l.Prepare(`CREATE TABLE t (k int, w text) PARTITION BY LIST (w); CREATE TABLE t_a PARTITION OF t FOR VALUES IN ('a');
		CREATE TABLE u (k int, w text); INSERT INTO u VALUES (1, 'x')`)
	l.DistributeByK(2, "t", "u")
	harmless := l.Save("/changes/plan", "sql", "ALTER TABLE t ADD z int")
	l.Change("CREATE TABLE t_b PARTITION OF t FOR VALUES IN ('b')")
	l.Await(l.Run(harmless).Started(), jobs.Succeeded)

	for _, sql := range []string{
		// The rehearsal holds the first step's lock in the last one, and the job does not.
		"ALTER TABLE u ADD q int; CREATE INDEX CONCURRENTLY ON u (q); CREATE INDEX ON u (q)",
		// The rehearsal cannot run the last two.
		"DO $$ BEGIN CREATE TYPE mood AS ENUM ('x'); END $$;\nALTER TABLE u ALTER w TYPE mood USING w::mood, ADD m mood;\nCREATE INDEX ON u (m)",
	} {
		l.Await(l.Run(l.Save("/changes/plan", "sql", sql)).Started(), jobs.Succeeded)
	}
}
