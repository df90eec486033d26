package gateway

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

// upserts each take a key, an id and an amount. The table's name stands in the place of @.
var upserts = []string{
	"INSERT INTO @ AS u (k, id, n) VALUES ($1, $2, 1) ON CONFLICT (k, id) DO UPDATE SET n = u.n + $3 RETURNING n::bigint",
	"INSERT INTO @ AS u (k, id, n) VALUES ($1, $2, $3), ($1 + 1, $2, 2) ON CONFLICT (k, id) DO UPDATE SET n = u.n + excluded.n RETURNING n::bigint",
	"INSERT INTO @ AS u (k, id, n) SELECT $1 + i, $2, 3 FROM generate_series(1, 4) i ON CONFLICT (k, id) DO UPDATE SET n = u.n + 1 WHERE u.n % 7 <> $3 RETURNING n::bigint",
	"INSERT INTO @ (k, id, n) SELECT k + 1, id, $3 FROM @ WHERE k = $1 AND id = $2 ON CONFLICT (k, id) DO UPDATE SET n = excluded.n RETURNING n::bigint",
}

// upsertLoad is clients that run each upsert on a table and on its twin, and compare the answers. No two share a row.
type upsertLoad struct {
	t       *testing.T
	commits atomic.Int64
}

func startUpserts(t *testing.T, gateways ...*rig.Gateway) (load *upsertLoad, stop func()) {
	t.Helper()
	load = &upsertLoad{t: t}
	var stopped atomic.Bool
	var running sync.WaitGroup
	for client := range 4 {
		conn, random := gateways[client%2].As(rig.AppRole).Conn(), rand.New(rand.NewPCG(17, uint64(client)))
		running.Go(func() {
			pace := time.NewTicker(25 * time.Millisecond)
			defer pace.Stop()
			for ; !stopped.Load() && !t.Failed(); <-pace.C {
				if err := load.upsert(t.Context(), conn, upserts[random.IntN(len(upserts))], random.IntN(12), client, random.IntN(7)); err != nil && t.Context().Err() == nil {
					t.Error(err)
				}
			}
		})
	}
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		running.Wait()
	})
	t.Cleanup(stop)
	return load, stop
}

func (l *upsertLoad) upsert(ctx context.Context, conn *pgx.Conn, sql string, key, id, amount int) error {
	var answers []string
	for _, table := range []string{"u", "twin"} {
		rows, _ := conn.Query(ctx, strings.ReplaceAll(sql, "@", table), key, id, amount) // CollectRows reports the error
		values, err := pgx.CollectRows(rows, pgx.RowTo[int64])
		if err != nil {
			return fmt.Errorf("%s on %s: %w", sql, table, err)
		}
		answers = append(answers, fmt.Sprint(values, rows.CommandTag()))
	}
	if l.commits.Add(1); answers[0] != answers[1] {
		return fmt.Errorf("%s gave %s, and on the twin %s", sql, answers[0], answers[1])
	}
	return nil
}

func (l *upsertLoad) goesOn() {
	l.t.Helper()
	target := l.commits.Load() + 12
	rig.Eventually(l.t, "more upserts", func() bool { return l.commits.Load() >= target || l.t.Failed() })
}

func TestOnlyTheCoordinatorsLinksGoToTheGateway(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{})
	routed := s.Route(s.Workers[0])
	const toGateway = "SELECT count(*) FROM pg_foreign_server WHERE 'dbname=' || srvname = ANY (srvoptions)"
	s.Coordinator.Want("2", toGateway)
	s.Workers[0].Want("0", toGateway)
	s.Get("/drift").Want(http.StatusOK, `"findings":[]`, `"unexamined":[]`)

	// A session that is no gateway's client keeps postgres_fdw's own behaviour.
	direct := s.App.Session()
	direct.Exec("BEGIN; SELECT FROM t")
	routed.Exec("UPDATE t SET n = 1")
	direct.Fails("40001", "UPDATE t SET n = 2")
	direct.Exec("ROLLBACK")

	holder := s.client(0)
	holder.Exec("BEGIN; UPDATE t SET n = 3")
	direct.Exec("SET statement_timeout = '100ms'")
	direct.Fails("57014", "UPDATE t SET n = 4")
	for _, worker := range s.Workers {
		worker.Until("SELECT count(*) = 0 FROM pg_locks WHERE NOT granted")
	}
	holder.Exec("COMMIT")

	s.first.Command.Interrupt()
	routed.Want("6", "SELECT sum(n) FROM t")
	s.App.Fails("08001", "SELECT FROM t")
	s.Post("/gateway", rig.Form("link_address", "", "accept", "all")).Want(http.StatusOK)
	s.App.Want("6", "SELECT sum(n) FROM t")
}
