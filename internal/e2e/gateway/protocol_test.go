package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
)

type messages = []pgproto3.FrontendMessage

func run(sql string) messages {
	return messages{&pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Execute{}}
}

var syncs = messages{&pgproto3.Sync{}}

// exchange sends all messages at once, and reads one answer for each that is due one.
func (c *rawClient) exchange(sent messages) (lines []string) {
	c.t.Helper()
	c.send(sent...)
	for _, message := range sent {
		if _, isSync := message.(*pgproto3.Sync); isSync {
			lines = append(lines, c.answer("")...)
		}
	}
	return lines
}

const (
	raiseAll  = "UPDATE accounts SET n = n + 1"
	upsertOne = "INSERT INTO accounts AS a (k, id) VALUES (1, 1), (2, 1), (3, 1) ON CONFLICT (k, id) DO UPDATE SET n = a.n + 5 RETURNING n"
	sumAll    = "SELECT sum(n) FROM accounts"
)

var pipelines = map[string]messages{
	"one transaction up to a Sync": slices.Concat(run(raiseAll), run(upsertOne), run("SELECT 1 / 0"), run(raiseAll), syncs, run(sumAll), syncs),
	"a refused commit":             slices.Concat(run(raiseAll), run("INSERT INTO log VALUES (1), (1)"), syncs, run(sumAll), syncs),
	"blocks within a pipeline": slices.Concat(run(raiseAll), run("BEGIN"), run(upsertOne), run("COMMIT"), run(raiseAll), run("ROLLBACK"),
		run("BEGIN"), run(raiseAll), syncs, run("SELEC"), run("COMMIT"), syncs, run("COMMIT"), run(sumAll), syncs),
	"a failed Parse keeps the former statement": slices.Concat(messages{
		&pgproto3.Parse{Name: "s", Query: upsertOne}, &pgproto3.Parse{Name: "s", Query: "COMMIT"}, &pgproto3.Close{ObjectType: 'S', Name: "s"}, &pgproto3.Sync{},
		&pgproto3.Bind{PreparedStatement: "s", ResultFormatCodes: []int16{1}}, &pgproto3.Execute{}, &pgproto3.Close{ObjectType: 'S', Name: "s"},
		&pgproto3.Sync{}, &pgproto3.Bind{PreparedStatement: "s"}, &pgproto3.Sync{},
	}),
	"portals side by side": slices.Concat(run("BEGIN"), messages{
		&pgproto3.Parse{Query: "SELECT k, id FROM accounts ORDER BY k, id"}, &pgproto3.Bind{DestinationPortal: "rows"},
		&pgproto3.Parse{Query: upsertOne}, &pgproto3.Bind{DestinationPortal: "upsert"},
		&pgproto3.Execute{Portal: "rows", MaxRows: 2}, &pgproto3.Sync{}}, run(sumAll), messages{
		&pgproto3.Execute{Portal: "upsert", MaxRows: 1}, &pgproto3.Execute{Portal: "rows", MaxRows: 3}, &pgproto3.Execute{Portal: "upsert"},
		&pgproto3.Execute{Portal: "rows"}, &pgproto3.Execute{Portal: "none"}, &pgproto3.Sync{}}, run("ROLLBACK"), syncs),
	"a read that stops early":     slices.Concat(run("BEGIN"), run("SELECT 1 FROM accounts LIMIT 1"), run(raiseAll), run("SELECT 1 FROM accounts LIMIT 1"), run("COMMIT"), syncs),
	"the unnamed statement twice": {&pgproto3.Parse{Query: upsertOne}, &pgproto3.Sync{}, &pgproto3.Bind{}, &pgproto3.Execute{}, &pgproto3.Sync{}, &pgproto3.Bind{}, &pgproto3.Execute{}, &pgproto3.Sync{}},
	"a long pipeline":             slices.Concat(slices.Repeat(messages{&pgproto3.Parse{Query: sumAll}, &pgproto3.Describe{ObjectType: 'S'}}, 300), slices.Repeat(run(raiseAll), 20), syncs),
}

// randomPipeline is well-formed messages in any order, on a few names.
func randomPipeline(random *rand.Rand) (sent messages) {
	// Of two violations at one commit, a gateway reports the coordinator's, whichever came first.
	deferredViolation := []string{"INSERT INTO log VALUES (1)", "INSERT INTO entries (k, id, place) VALUES (1, 100, 1)"}[random.IntN(2)]
	statements := []string{
		raiseAll, upsertOne, sumAll, "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT s", "ROLLBACK TO s", deferredViolation, "SELECT 1 / 0", "",
		"SELECT count(*) FROM ONLY accounts", "SET CONSTRAINTS ALL IMMEDIATE", "SELECT bump(2)",
	}
	name := func() string { return []string{"", "", "a"}[random.IntN(3)] }
	for range 25 {
		switch sql := statements[random.IntN(len(statements))]; random.IntN(12) {
		case 0:
			sent = append(sent, &pgproto3.Parse{Name: name(), Query: sql})
		case 1:
			portal := name()
			sent = append(sent, &pgproto3.Bind{DestinationPortal: portal, PreparedStatement: name()}, &pgproto3.Execute{Portal: portal})
		case 2:
			sent = append(sent, &pgproto3.Describe{ObjectType: 'S', Name: name()}, &pgproto3.Flush{})
		case 3:
			sent = append(sent, &pgproto3.Close{ObjectType: "SP"[random.IntN(2)], Name: name()}, &pgproto3.CopyData{})
		case 4, 5, 6:
			sent = append(sent, &pgproto3.Sync{})
		default:
			sent = append(sent, run(sql)...)
		}
	}
	return slices.Concat(sent, syncs, run("COMMIT"), syncs)
}

func TestMessagesGetPostgreSQLsAnswers(t *testing.T) {
	t.Parallel()
	c := setUpCorpus(t)
	compare := func(t *testing.T, sent messages) {
		t.Helper()
		twin, gateway := c.players(t, true)
		sent = slices.Concat(sent, run("SELECT k, id, n FROM accounts ORDER BY k, id"), syncs)
		var answers [][]string
		for _, p := range []*player{twin, gateway} {
			client := dialRaw(t, p.urlFor(rig.AppRole, 0))
			answers = append(answers, withoutStage(client.exchange(sent)))
			client.send(&pgproto3.Terminate{})
		}
		if diff := cmp.Diff(answers[0], answers[1]); diff != "" {
			t.Fatalf("the twin (-) and the gateway (+):\n%s\nafter %s", diff, describeSent(sent))
		}
	}
	for name, sent := range pipelines {
		t.Run(name, func(t *testing.T) {
			c.reset(t)
			compare(t, sent)
		})
	}
	t.Run("in random order", func(t *testing.T) {
		c.reset(t)
		for seed := range rig.Size[uint64](15, 400) {
			compare(t, randomPipeline(rand.New(rand.NewPCG(seed, 17))))
		}
	})
	t.Run("damaged", func(t *testing.T) {
		c.reset(t)
		bystander := c.gateways[0].As(rig.AppRole).Session()
		bystander.Exec("BEGIN; UPDATE audited SET n = 1")
		for seed := range rig.Size[uint64](40, 1500) {
			sendDamaged(t, dialRaw(t, c.gateways[0].URLFor(rig.AppRole)).conn, rand.New(rand.NewPCG(seed, 18)), nil)
		}
		for seed := range rig.Size[uint64](40, 1500) {
			startup, _ := (&pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": rig.AppRole}}).Encode(nil)
			sendDamaged(t, dial(t, []string{c.gateways[0].Address, c.gateways[0].LinkAddress}[seed%2]), rand.New(rand.NewPCG(seed, 19)), startup)
		}
		bystander.Exec("COMMIT")
		bystander.Want("1", "SELECT n FROM audited")
		for _, worker := range c.Workers {
			worker.Until("SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name ~ 'through a gateway'")
		}
		c.NoLeftovers()
	})
}

func describeSent(sent messages) string {
	var text strings.Builder
	for _, message := range sent {
		fmt.Fprintf(&text, "\n%T %v", message, message)
	}
	return text.String()
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// sendDamaged sends messages with some bytes changed, and then nothing more. The gateway must end the connection.
func sendDamaged(t *testing.T, conn net.Conn, random *rand.Rand, stream []byte) {
	t.Helper()
	defer conn.Close()
	damageable := len(stream)
	for _, message := range randomPipeline(random)[:12] {
		stream, _ = message.Encode(stream) // they are all valid
	}
	if damageable == 0 {
		damageable = len(stream)
	}
	for range 1 + random.IntN(3) {
		stream[random.IntN(damageable)] = []byte{0, 0xff, 0x7f, 1, byte(random.IntN(256))}[random.IntN(5)]
	}
	_, _ = conn.Write(stream) // the gateway may have ended the connection already
	_ = conn.(*net.TCPConn).CloseWrite()
	_ = conn.SetReadDeadline(time.Now().Add(rig.Patience))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection has stayed open after %q", stream)
	}
}

func TestSessionsAreRealOnes(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{})

	t.Run("a bad message ends its connection", func(t *testing.T) {
		for message, code := range map[string]string{
			"Q\x20\x00\x00\x00": "54000", "Q\x7f\xff\xff\xff": "08P01", "Q\x00\x00\x00\x03": "08P01", "?\x00\x00\x00\x04": "08P01",
			"Q\x00\x00\x00\x05x": "08P01", "B\x00\x00\x00\x06\x00\x00": "08P01", "E\x00\x10\x00\x00": "54000",
		} {
			client := dialRaw(t, s.first.URLFor(rig.AppRole))
			client.exchange(slices.Concat(run("BEGIN"), run("UPDATE t SET n = 9"), syncs))
			if _, err := client.conn.Write([]byte(message)); err != nil {
				t.Fatal(err)
			}
			if _, line := client.receive(); !strings.HasPrefix(line, "FATAL "+code) {
				t.Errorf("%q got %s, want FATAL %s", message, line, code)
			}
		}
		s.client(1).Want("0", "WITH locked AS (SELECT n FROM t FOR UPDATE) SELECT sum(n) FROM locked")
	})

	t.Run("a cancel reaches the worker through any gateway", func(t *testing.T) {
		holder := s.client(0)
		holder.Exec("BEGIN; UPDATE t SET n = 1 WHERE k = " + s.here)
		defer holder.Exec("ROLLBACK")
		// The second gateway's links come through the first. Protocol 3.2 has longer keys, where the coordinator knows it.
		conn := connect(t, s.second.URLFor(rig.AppRole)+"&max_protocol_version=3.2")
		waiting := conn.Exec(t.Context(), "UPDATE t SET n = 2 WHERE k = "+s.here)
		awaitWaits(t, s.Cluster, 1)
		request, _ := (&pgproto3.CancelRequest{ProcessID: conn.PID(), SecretKey: conn.SecretKey()}).Encode(nil)
		if _, err := dial(t, s.first.Address).Write(request); err != nil {
			t.Fatal(err)
		}
		if err := waiting.Close(); pgerr.Code(err) != "57014" {
			t.Errorf("the statement got %v, want SQLSTATE 57014", err)
		}
		s.Workers[0].Want("0", "SELECT count(*) FROM pg_locks WHERE NOT granted")
		if err := conn.Exec(t.Context(), "UPDATE t SET n = 0 WHERE k = "+s.there).Close(); err != nil {
			t.Error(err)
		}
	})

	t.Run("an idle client is notified, and then sees the rows", func(t *testing.T) {
		listener := s.first.As(rig.AppRole).Conn()
		if _, err := listener.Exec(t.Context(), "LISTEN news"); err != nil {
			t.Fatal(err)
		}
		// The commit is held where the coordinator has committed and the workers have not.
		trap := s.second.Trap(fault.ClientAfterDecision)
		sent := rig.Background(s.client(1), "UPDATE t SET n = 7; NOTIFY news")
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		if _, err := listener.WaitForNotification(ctx); err != nil {
			t.Fatal(err)
		}
		var sum int
		if err := listener.QueryRow(ctx, "SELECT sum(n) FROM t").Scan(&sum); err != nil || sum != 14 {
			t.Errorf("after the notification the sum is %d (%v), want 14", sum, err)
		}
		if trap.Release(); <-sent != nil {
			t.Error("a commit that recovery has finished has failed for its client")
		}
	})

	t.Run("a COPY that fails halfway", func(t *testing.T) {
		conn := connect(t, s.first.URLFor(rig.AppRole))
		rows := strings.NewReader("1,5\n2,5\n3,x\n" + strings.Repeat("4,5\n", 500_000))
		if _, err := conn.CopyFrom(t.Context(), rows, "COPY t (k, id) FROM STDIN (FORMAT csv)"); pgerr.Code(err) != "22P02" {
			t.Errorf("the COPY got %v, want SQLSTATE 22P02", err)
		}
		if results, err := conn.Exec(t.Context(), "SELECT FROM t WHERE id = 5").ReadAll(); err != nil || len(results[0].Rows) != 0 {
			t.Errorf("afterwards the session got %v, %v", results, err)
		}
	})

	t.Run("a reply that is larger than memory should hold", func(t *testing.T) {
		s.Change("ALTER TABLE t ADD body text")
		client := s.client(1)
		client.Exec("INSERT INTO t (k, id, body) SELECT $1, i, repeat(md5(i::text), 1000) FROM generate_series(10, 109) i", s.here)
		client.Want("100", "SELECT count(*) FROM t WHERE body = repeat(md5(id::text), 1000 + 0 * random()::int)")
	})

	t.Run("a function that changes the links' name", func(t *testing.T) {
		client := s.client(0)
		client.Exec("SELECT set_config('postgres_fdw' || '.application_name', 'mine', false)")
		if failure, _ := errors.AsType[*pgconn.PgError](client.Try("UPDATE t SET n = 0")); failure == nil || failure.Severity != "FATAL" || failure.Code != "55P02" {
			t.Errorf("the next statement got %v, want a FATAL 55P02", failure)
		}
	})
}

func TestStoppingLetsOpenTransactionsFinish(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{Process: true, Flags: []string{"--drain-timeout", "2m"}})
	idle, busy, passedOn := s.client(0), s.client(0), s.client(1)
	idle.Exec("SELECT FROM t")
	busy.Exec("BEGIN; INSERT INTO t VALUES ($1, 2)", s.here)
	passedOn.Exec("BEGIN; INSERT INTO t VALUES ($1, 3)", s.here)
	s.first.Command.Signal(syscall.SIGTERM)
	s.Coordinator.Until("SELECT count(*) = 2 FROM pg_stat_activity WHERE usename = 'app'")
	idle.Fails("57P01", "SELECT 1")
	if _, err := pgconn.Connect(t.Context(), s.first.URLFor(rig.AppRole)); err == nil {
		t.Error("a gateway that is stopping has taken a new client")
	}
	busy.Exec("INSERT INTO t VALUES ($1, 2); COMMIT", s.there) // on a link that it has not had yet
	passedOn.Exec("COMMIT")
	if status := s.first.Command.Wait(); status != 0 {
		t.Errorf("the gateway ended with status %d", status)
	}
	s.first.Start()
	passedOn.Want("5", "SELECT count(*) FROM t")
}
