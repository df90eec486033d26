package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
)

func TestSessionsAreRealOnes(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{})
	t.Run("a bad message ends its connection", s.badMessageEndsItsConnection)
	t.Run("a cancel reaches the worker through any gateway", s.cancelReachesTheWorker)
	t.Run("an idle client is notified, and then sees the rows", s.notifiedClientSeesTheRows)
	t.Run("a COPY that fails halfway", s.copyFailsHalfway)
	t.Run("a reply that is larger than memory should hold", s.largeReplyIsSpooled)
	t.Run("a function that changes the links' name", s.changedLinkNameEndsTheSession)
}

func (s setup) badMessageEndsItsConnection(t *testing.T) {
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
}

func (s setup) cancelReachesTheWorker(t *testing.T) {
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
}

func (s setup) notifiedClientSeesTheRows(t *testing.T) {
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
}

func (s setup) copyFailsHalfway(t *testing.T) {
	conn := connect(t, s.first.URLFor(rig.AppRole))
	rows := strings.NewReader("1,5\n2,5\n3,x\n" + strings.Repeat("4,5\n", 500_000))
	if _, err := conn.CopyFrom(t.Context(), rows, "COPY t (k, id) FROM STDIN (FORMAT csv)"); pgerr.Code(err) != "22P02" {
		t.Errorf("the COPY got %v, want SQLSTATE 22P02", err)
	}
	if results, err := conn.Exec(t.Context(), "SELECT FROM t WHERE id = 5").ReadAll(); err != nil || len(results[0].Rows) != 0 {
		t.Errorf("afterwards the session got %v, %v", results, err)
	}
}

func (s setup) largeReplyIsSpooled(_ *testing.T) {
	s.Change("ALTER TABLE t ADD body text")
	client := s.client(1)
	client.Exec("INSERT INTO t (k, id, body) SELECT $1, i, repeat(md5(i::text), 1000) FROM generate_series(10, 109) i", s.here)
	client.Want("100", "SELECT count(*) FROM t WHERE body = repeat(md5(id::text), 1000 + 0 * random()::int)")
}

func (s setup) changedLinkNameEndsTheSession(t *testing.T) {
	client := s.client(0)
	client.Exec("SELECT set_config('postgres_fdw' || '.application_name', 'mine', false)")
	if failure, _ := errors.AsType[*pgconn.PgError](client.Try("UPDATE t SET n = 0")); failure == nil || failure.Severity != "FATAL" || failure.Code != "55P02" {
		t.Errorf("the next statement got %v, want a FATAL 55P02", failure)
	}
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
