//go:build versions

package versions

import (
	"net/url"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func distribution(table string) url.Values {
	return rig.Form("table", table, "key", "k", "shards", "2", "accept", "all")
}

func TestANameThatOnlyAWorkerReservesIsRefused(t *testing.T) {
	t.Parallel()
	options := on(t, 15, 15)
	options.Workers = 1
	c := rig.New(t, options)
	c.Owner.Exec(`CREATE TABLE early (k int, system_user text); CREATE TABLE late (k int, system_user text); CREATE TABLE plain (k int, v text)`)
	c.Succeed("/distributions", distribution("early"))
	c.Succeed("/distributions", distribution("plain"))

	newer := rig.NewWorker(t, "newer", on(t, 15, 16))
	c.Change(c.Post("/nodes", rig.Form("name", newer.Name, "url", newer.ConsoleURL())).Refused("reserved_name").Fix)
	c.Enroll(newer)

	c.Post("/distributions", distribution("late")).Refused("reserved_name")
	c.Post("/distributions", rig.Form("reference", "late", "accept", "all")).Refused("reserved_name")
	for _, sql := range []string{`ALTER TABLE plain ADD "system_user" text`, `ALTER TABLE plain RENAME v TO "system_user"`} {
		c.Post("/changes", rig.Form("sql", sql)).Refused("reserved_name")
	}
	c.Change(`ALTER TABLE plain ADD "user" text, ADD "json_table" text`)
}

func TestANewerWorkerNamesAndQuotesThingsItsOwnWay(t *testing.T) {
	c := newCluster(t, 15, 18)
	routed := c.Route(c.Workers[1])
	c.Owner.Exec(`CREATE TABLE u (k int, email text NOT NULL, name text NOT NULL, nick text NOT NULL, json_table int CHECK (json_table > 0),
			twice int GENERATED ALWAYS AS (2 * json_table) STORED, CONSTRAINT u_email_not_null CHECK (email <> ''), UNIQUE (k, json_table));
		CREATE INDEX ON u (json_table);
		CREATE TABLE v (k int, name text NOT NULL, nick text NOT NULL);
		INSERT INTO u VALUES (1, 'a', 'b', 'c', 1)`)
	c.Succeed("/distributions", distribution("u"))
	c.Succeed("/distributions", distribution("v"))
	c.Change(`ALTER TABLE v ADD CONSTRAINT v_name_not_null CHECK (name <> ''), ADD CONSTRAINT other CHECK (nick <> '');
		ALTER TABLE v RENAME CONSTRAINT other TO v_nick_not_null`)
	c.Succeed("/moves", rig.Form("table", "u", "shard", "0", "node", "worker-2"))
	wantNoDrift(c)
	routed.Fails(pgerrcode.CheckViolation, "INSERT INTO u VALUES (2, '', 'b', 'c', 1)")
	c.App.Fails(pgerrcode.CheckViolation, "INSERT INTO v VALUES (2, 'a', '')")
	c.App.Fails(pgerrcode.NotNullViolation, "INSERT INTO v VALUES (2, 'a', NULL)")
}

func TestLocalesAreComparedByMeaning(t *testing.T) {
	const icu = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE "
	t.Parallel()
	for name, test := range map[string]struct {
		major               int
		coordinator, worker string
		refused             bool
	}{
		"rules":       {17, icu + "'und' ICU_RULES '&c < a'", icu + "'und'", true},
		"ICU's names": {15, icu + "'en_US'", icu + "'en_US'", false},
		"codesets":    {15, "TEMPLATE template0 LOCALE 'C.utf8'", "TEMPLATE template0 LOCALE 'C.UTF-8'", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := on(t, test.major, 18)
			options.Workers, options.Unenrolled, options.CoordinatorDatabase, options.WorkerDatabase = 1, true, test.coordinator, test.worker
			c := rig.New(t, options)
			if answer := c.Post("/nodes", rig.Form("name", "worker-1", "url", c.Workers[0].ConsoleURL())); test.refused {
				answer.Refused("locale")
				return
			}
			c.Owner.Exec("CREATE TABLE t (k int, v text); INSERT INTO t VALUES (1, 'a'), (2, 'B'), (3, 'c'), (4, 'D')")
			const sorted = "SELECT v FROM t WHERE v < 'c' ORDER BY v"
			want := c.Owner.Text(sorted)
			c.Succeed("/distributions", distribution("t"))
			c.Owner.Want(want, sorted)
		})
	}
}
