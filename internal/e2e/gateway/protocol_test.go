package gateway

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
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
	"one transaction up to a Sync":           slices.Concat(run(raiseAll), run(upsertOne), run("SELECT 1 / 0"), run(raiseAll), syncs, run(sumAll), syncs),
	"a refused commit":                       slices.Concat(run(raiseAll), run("INSERT INTO log VALUES (1), (1)"), syncs, run(sumAll), syncs),
	"a direct write, and then a routed read": slices.Concat(run("UPDATE accounts SET n = n + 1 WHERE k = 1"), run(sumAll), syncs),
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
		twin, gateway := c.players(t, mode{extended: true})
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
