package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/observe/status"
)

// awaitStatement returns what the console has counted of a shape, once it has.
func awaitStatement(t *testing.T, c *rig.Cluster, shape string, calls int64) (found topology.Statement) {
	t.Helper()
	rig.Eventually(t, "the console lists "+shape, func() bool {
		listed := rig.Decode[status.Statements](c.Get("/statements").Want(http.StatusOK)).Statements
		i := slices.IndexFunc(listed, func(s topology.Statement) bool { return s.SQL == shape && s.Calls >= calls })
		if i >= 0 {
			found = listed[i]
		}
		return i >= 0
	})
	return found
}

func TestStatementsSayWhyTheyAreRouted(t *testing.T) {
	t.Parallel()
	c := setUpCorpus(t)
	c.reset(t)
	reasons := map[string]string{
		"SELECT n FROM accounts WHERE k = 1 AND note <> 'confidential'":                    "",
		"SELECT amount FROM entries WHERE id = 1":                                          "",
		"INSERT INTO entries (k, account) VALUES (1, 1)":                                   "",
		"INSERT INTO tickets (k) VALUES (1)":                                               "",
		"SELECT n FROM events WHERE k = 1":                                                 "",
		"SELECT json_agg(a), now() FROM accounts a WHERE k = 1 AND email = 'confidential'": "",
		"SELECT FROM accounts a JOIN entries e ON e.account = a.id WHERE a.k = 1":          "Join public.entries on k too",
		"SELECT FROM accounts, log WHERE k = 1":                                            "log is not on the workers",
		"SELECT count(*) FROM accounts":                                                    "Compare k of public.accounts with a value",
		"SELECT n FROM accounts WHERE id = 1":                                              "several shards",
		"SELECT bump(k) FROM accounts WHERE k = 1":                                         "It calls bump",
		"SELECT hint FROM secrets WHERE k = 1":                                             "lacks SELECT",
		"UPDATE audited SET n = 1 WHERE k = 1":                                             "The trigger logged",
		"SELECT FROM rich WHERE k = 1":                                                     "no distributed table",
	}
	for _, g := range c.gateways {
		client := g.As(rig.AppRole).Session()
		for sql := range reasons {
			client.Exec(sql + " -- confidential")
		}
	}
	for sql, reason := range reasons {
		got := awaitStatement(t, c.Cluster, strings.NewReplacer("1", "?", "'confidential'", "?").Replace(sql), 2)
		if !strings.Contains(got.Reason, reason) || (got.Path == topology.DirectPath) != (reason == "") || got.Calls != 2 || got.TotalMillis <= 0 {
			t.Errorf("want two calls with the reason %q, got %+v", reason, got)
		}
	}
	if page := c.Pages().Get("/statements").Want(http.StatusOK); strings.Contains(page.Body, "confidential") {
		t.Error("the page shows a constant or a comment")
	}
}

func TestDirectTransactionsLeaveTheCoordinatorAlone(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{})
	client := s.client(0)
	pid := client.Text("SELECT pg_backend_pid()")
	lastHeard := func() string {
		return s.Coordinator.Text("SELECT state_change FROM pg_stat_activity WHERE pid = $1::int", pid)
	}
	// A session reads its settings again every second, which may fall into any one round.
	rig.Eventually(t, "a transaction of which the coordinator hears nothing", func() bool {
		before := lastHeard()
		client.Exec("BEGIN")
		client.Exec("SELECT n FROM t WHERE k = $1", s.here)
		client.Exec("UPDATE t SET n = n + 1 WHERE id = 1 AND k = " + s.here)
		client.Exec("COMMIT")
		return lastHeard() == before
	})

	client.Exec("SET idle_in_transaction_session_timeout = '50ms'")
	client.Exec("BEGIN")
	client.Exec("UPDATE t SET n = -1 WHERE k = $1", s.here)
	s.Coordinator.Until("SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $1::int", pid)
	s.client(1).Want("t", "SELECT n > 0 FROM t WHERE k = $1 FOR UPDATE", s.here)
}

func TestBinaryValuesMeanTheSameOnBothPaths(t *testing.T) {
	t.Parallel()
	c := setUpCorpus(t)
	c.reset(t)
	client := c.gateways[0].As(rig.AppRole).Conn()
	for _, name := range []string{"mood", "_mood"} {
		loaded, err := client.LoadType(t.Context(), name)
		if err != nil {
			t.Fatal(err)
		}
		client.TypeMap().RegisterType(loaded)
	}
	var moods []string
	if err := client.QueryRow(t.Context(), "INSERT INTO tickets (k, moods) VALUES ($1, $2) RETURNING moods", pgx.QueryResultFormats{1}, 1, []string{"busy"}).Scan(&moods); err != nil || !slices.Equal(moods, []string{"busy"}) {
		t.Errorf("an array of an enum came back as %v: %v", moods, err)
	}
	for key := range int64(6) {
		var found int64
		if err := client.QueryRow(t.Context(), "SELECT k FROM accounts WHERE k = $1::int8 AND id = 1 FOR SHARE NOWAIT", key+1).Scan(&found); err != nil || found != key+1 {
			t.Errorf("the binary int8 %d found %d: %v", key+1, found, err)
		}
	}
}

func TestDirectPortalGivesItsRowsInParts(t *testing.T) {
	t.Parallel()
	c := setUpCorpus(t)
	var answers [][]string
	twin, gateway := c.players(t, mode{})
	c.reset(t)
	for _, p := range []*player{twin, gateway} {
		client, lines := dialRaw(t, p.urlFor(rig.AppRole, 0)), []string{}
		one, sync := &pgproto3.Execute{MaxRows: 1}, &pgproto3.Sync{}
		query := &pgproto3.Parse{Query: "SELECT id FROM accounts WHERE k = 1 ORDER BY id FOR UPDATE NOWAIT"}
		for _, messages := range [][]pgproto3.FrontendMessage{
			{query, &pgproto3.Bind{}, one, sync},
			{one, sync},
			{&pgproto3.Query{String: "BEGIN"}},
			{query, &pgproto3.Bind{}, one, sync},
			{&pgproto3.Describe{ObjectType: 'P'}, one, one, one, sync},
			{&pgproto3.Bind{}, &pgproto3.Execute{}, one, sync},
			{&pgproto3.Parse{Query: "UPDATE accounts SET n = 1 WHERE k = 1"}, &pgproto3.Bind{}, one, one, sync},
			{&pgproto3.Query{String: "ROLLBACK"}},
			{&pgproto3.Bind{}, one, sync},
		} {
			client.send(messages...)
			lines = append(lines, client.answer("")...)
		}
		answers = append(answers, lines)
	}
	if !slices.Equal(answers[0], answers[1]) {
		t.Errorf("the twin:\n%s\nthe gateway:\n%s", strings.Join(answers[0], "\n"), strings.Join(answers[1], "\n"))
	}
}

func TestDirectStatementsFollowChangesOutsideJobs(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{})
	const update = "UPDATE t SET n = n + 1 WHERE k = $1 RETURNING n"
	client, owner := s.client(0), s.first.As(rig.ConsoleRole).Session()
	client.Want("1", update, s.here)

	s.Owner.Exec("REVOKE UPDATE ON t FROM app")
	rig.Eventually(t, "the REVOKE counts", func() bool { return pgerr.Code(client.Try(update, s.here)) == "42501" })
	s.Owner.Exec("GRANT UPDATE ON t TO app")
	client.Exec(update, s.here)

	s.Owner.Exec("CREATE FUNCTION negate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.n := -1; RETURN NEW; END $$")
	const trigger = "CREATE TRIGGER negate BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION negate()"
	// A session's own DDL counts at once, and nothing is left of it after a rollback.
	owner.Exec(update, s.here)
	owner.Exec("BEGIN")
	owner.Exec(trigger)
	owner.Want("-1", update, s.there)
	owner.Exec("ROLLBACK")
	owner.Want("1", update, s.there)
	owner.Exec(trigger)
	owner.Want("-1", update, s.there)
	rig.Eventually(t, "the trigger fires", func() bool { return client.Text(update, s.here) == "-1" })
}

func TestTheApplicationsCastIsNotSkipped(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{})
	s.Change("CREATE TYPE mood AS ENUM ('calm'); ALTER TABLE t ADD mood mood DEFAULT 'calm'")
	owner := s.first.As(rig.ConsoleRole).Session()
	owner.Want("calm", "SELECT mood::text FROM t WHERE k = $1", s.here)
	owner.Exec("CREATE FUNCTION label(mood) RETURNS text LANGUAGE sql IMMUTABLE RETURN 'a label'; CREATE CAST (mood AS text) WITH FUNCTION label(mood)")
	owner.Want("a label", "SELECT mood::text FROM t WHERE k = $1", s.here)
}

func TestDirectStatementIsCanceledThroughAnyGateway(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{})
	holder := s.client(0)
	holder.Exec("BEGIN; UPDATE t SET n = 1")
	waiter := connect(t, s.first.URLFor(rig.AppRole))
	for _, g := range []*rig.Gateway{s.first, s.second} {
		result := waiter.Exec(t.Context(), "UPDATE t SET n = 2 WHERE k = "+s.here)
		awaitWaits(t, s.Cluster, 1)
		sendCancel(t, g.Address, &pgproto3.CancelRequest{ProcessID: waiter.PID(), SecretKey: waiter.SecretKey()})
		if err := result.Close(); pgerr.Code(err) != "57014" {
			t.Errorf("after a cancel request: %v", err)
		}
	}
}

// consume takes a row from a queue and counts it, by statements that a router refuses. The clients thus fail unless all go direct.
func consume(t *testing.T, gateways ...*rig.Gateway) (commits *atomic.Int64, stop func()) {
	t.Helper()
	commits = new(atomic.Int64)
	var stopped atomic.Bool
	var running sync.WaitGroup
	for client := range 4 {
		db := gateways[client%len(gateways)].As(rig.AppRole).Session()
		running.Go(func() {
			pace := time.NewTicker(20 * time.Millisecond)
			defer pace.Stop()
			for round := 0; !stopped.Load() && !t.Failed(); round++ {
				<-pace.C
				key := round % 8
				for _, sql := range []string{
					"BEGIN",
					fmt.Sprintf("UPDATE q SET n = n + 1 WHERE k = %d AND id = (SELECT id FROM q WHERE k = %[1]d LIMIT 1 FOR UPDATE SKIP LOCKED)", key),
					fmt.Sprintf("SELECT FROM q WHERE id = %d FOR KEY SHARE SKIP LOCKED", 10*key),
					"COMMIT",
				} {
					if err := db.Try(sql); err != nil && t.Context().Err() == nil {
						t.Errorf("%s: %v", sql, err)
					}
				}
				commits.Add(1)
			}
		})
	}
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		running.Wait()
	})
	t.Cleanup(stop)
	return commits, stop
}
