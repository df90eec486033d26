package gateway

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

const clients = 8

// together has eight clients, on both gateways, each run a transaction some times, and retries nothing.
func (s setup) together(t *testing.T, times int, transaction func(client int) []string) {
	t.Helper()
	var group errgroup.Group
	for client := range clients {
		conn := []*rig.Gateway{s.first, s.second}[client%2].As(rig.AppRole).Conn()
		defer conn.Close(t.Context())
		group.Go(func() error {
			for range times {
				for _, sql := range transaction(client) {
					// Half of the clients use each protocol.
					if _, err := conn.Exec(t.Context(), sql, []pgx.QueryExecMode{pgx.QueryExecModeSimpleProtocol, pgx.QueryExecModeCacheStatement}[client/2%2]); err != nil {
						_ = conn.Close(t.Context()) // the others must not wait for its locks
						return fmt.Errorf("%s: %w", sql, err)
					}
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

func always(statements ...string) func(int) []string { return func(int) []string { return statements } }

func TestContendedWritesAllCommit(t *testing.T) {
	t.Parallel()
	times := rig.Size(5, 150)
	s := setUp(t, rig.GatewayOptions{})
	s.Owner.Exec(`CREATE TABLE parents (k int PRIMARY KEY, n int NOT NULL DEFAULT 0, at timestamptz);
		CREATE TABLE children (k int REFERENCES parents, id serial);
		CREATE TABLE invoices (k int, n int);
		CREATE TABLE counter (id int PRIMARY KEY); INSERT INTO counter VALUES (1); INSERT INTO parents VALUES (1)`)
	s.Succeed("/distributions", rig.MembersForm("parents/k", "children/k", "invoices/k"))
	s.Owner.Exec(`CREATE FUNCTION bump(key int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN UPDATE t SET n = n + 1 WHERE k = key; END $$;
		CREATE FUNCTION touch_parent() RETURNS void LANGUAGE plpgsql AS $$ BEGIN UPDATE parents SET n = n + 1, at = clock_timestamp() WHERE k = 1; END $$;
		CREATE FUNCTION next_invoice(key int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
			PERFORM count(*) FROM invoices; PERFORM pg_advisory_xact_lock(1);
			INSERT INTO invoices SELECT key, coalesce(max(n), 0) + 1 FROM invoices; END $$`)

	for name, statements := range map[string][]string{
		"by key":            {"UPDATE t SET n = n + 1 WHERE id = 1 AND k = " + s.here},
		"row by row":        {"UPDATE t SET n = n + 1 + 0 * random() WHERE k = " + s.here},
		"on two workers":    {"UPDATE t SET n = n + 1 + 0 * random() WHERE id = 1"},
		"after locking all": {"BEGIN", "SELECT FROM t FOR UPDATE", "UPDATE t SET n = n + 1", "COMMIT"},
		"without the key":   {"UPDATE t SET n = n + 1 WHERE id = 1"},
		"in a function":     {"SELECT bump(" + s.here + ")"},
		"after a read":      {"BEGIN", "SELECT * FROM t", "UPDATE t SET n = n + 1 WHERE k = " + s.here, "COMMIT"},
		"as an upsert":      {"INSERT INTO t VALUES (" + s.here + ", 1, 1), (" + s.there + ", 1, 1) ON CONFLICT (k, id) DO UPDATE SET n = t.n + excluded.n"},
	} {
		t.Run("one row/"+name, func(t *testing.T) {
			s.Owner.Exec("UPDATE t SET n = 0")
			s.together(t, times, always(statements...))
			s.Owner.Want(fmt.Sprint(clients*times), "SELECT n FROM t WHERE k = "+s.here)
		})
	}
	for name, update := range map[string]string{"plain": "UPDATE parents SET n = n + length('waits for update') / 16, at = now() WHERE k = 1", "in a function": "SELECT touch_parent()"} {
		t.Run("a child and then its parent/"+name, func(t *testing.T) {
			s.Owner.Exec("UPDATE parents SET n = 0")
			s.together(t, times, always("BEGIN", "INSERT INTO children VALUES (1)", update, "COMMIT"))
			s.Owner.Want(fmt.Sprint(clients*times), "SELECT n FROM parents")
		})
	}
	// A write on the coordinator makes each commit one in two phases, after which the lock is free before the rows show.
	const next, local = "INSERT INTO invoices SELECT @, coalesce(max(n), 0) + 1 FROM invoices", "SELECT pg_current_xact_id()"
	for name, statements := range map[string][]string{
		"an advisory lock":       {"BEGIN", "SELECT count(*) FROM invoices", "SELECT pg_advisory_xact_lock(1)", next, "COMMIT"},
		"a lock and a write":     {"BEGIN", "SELECT pg_advisory_xact_lock(1)", local, next, "COMMIT"},
		"a session's lock":       {"SELECT pg_advisory_lock(1)", next, "SELECT pg_advisory_unlock(1)"},
		"a local row":            {"BEGIN", "SELECT count(*) FROM invoices", "SELECT FROM counter FOR UPDATE", next, "COMMIT"},
		"a distributed row":      {"BEGIN", "SELECT FROM parents FOR UPDATE", next, "COMMIT"},
		"a lock in one function": {"SELECT next_invoice(@), pg_current_xact_id()"},
	} {
		t.Run("numbers under "+name, func(t *testing.T) {
			s.Owner.Exec("DELETE FROM invoices")
			s.together(t, times, func(client int) []string {
				return strings.Split(strings.ReplaceAll(strings.Join(statements, ";"), "@", fmt.Sprint(client)), ";")
			})
			s.Owner.Want(fmt.Sprintf("%d|%[1]d", clients*times), "SELECT count(DISTINCT n), max(n) FROM invoices")
		})
	}
	t.Run("a join sees a worker at one moment", func(t *testing.T) {
		s.Owner.Exec("DELETE FROM children; UPDATE parents SET n = 0")
		s.together(t, 3*times, func(client int) []string {
			if client < 2 {
				return []string{"BEGIN", "INSERT INTO children VALUES (1)", "UPDATE parents SET n = n + 1 WHERE k = 1", "COMMIT"}
			}
			return []string{"SELECT 1 / (n = (SELECT count(*) FROM children WHERE k = 1))::int FROM parents WHERE k = 1"}
		})
	})
	s.NoLeftovers()
	s.Coordinator.Until("SELECT count(*) = 0 FROM shardhelm.commit_records")
}
