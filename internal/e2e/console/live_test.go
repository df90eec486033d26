package console

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/shardhelm/shardhelm/internal/app/hub"
	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestManyBrowsersAddNoQueriesOnTheNodes(t *testing.T) {
	t.Parallel()
	counting := localpg.Settings{"shared_preload_libraries": "pg_stat_statements"}
	c := rig.New(t, rig.Options{Workers: 1, CoordinatorSettings: counting, WorkerSettings: counting})
	c.Owner.Exec(rig.SmallTable)
	id := c.StartStreaming("table", "t", "key", "k", "shards", "4")

	const browsers = 200
	var readers []*websocket.Conn
	for range browsers {
		socket, _ := rig.DialLive(t, c.Client, fmt.Sprintf("?job=%d", id))
		readers = append(readers, socket)
	}
	readers = readers[1:] // the first never reads
	see := func(text string) {
		t.Helper()
		for _, socket := range readers {
			for view := (hub.View{}); !strings.Contains(view.HTML["job-status"], text); {
				if err := socket.ReadJSON(&view); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	see(`data-state="waiting"`)
	c.Ask(id, jobs.CutOver)
	see(`data-state="succeeded"`)

	// The samples, which are taken anyway, serve as the clock. A query per browser would add hundreds to each.
	const samples = "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements WHERE query LIKE '%AS max_prepared%'"
	for _, node := range c.Nodes() {
		node.Exec("CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()")
	}
	for _, node := range c.Nodes() {
		node.Until("SELECT (" + samples + ") >= 3")
		perSample := node.Int("SELECT sum(calls)::int / ("+samples+")::int FROM pg_stat_statements WHERE toplevel AND userid = $1::text::regrole", rig.ConsoleRole)
		if t.Logf("%s: %d queries a second", node.Name, perSample); perSample >= browsers/2 {
			t.Errorf("%s gets %d queries a second", node.Name, perSample)
		}
	}
}

func TestPagesAnswerWhileAWorkerHangs(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, Proxied: true})
	c.Owner.Exec(rig.SmallTable + "; CREATE TABLE local (k int DEFAULT 1)")
	job := c.Distribute("t", "k", 2)
	c.Owner.Session().Exec("BEGIN; LOCK t, local")

	// New connections get through the proxy, so it hangs them anew until the console has noticed.
	rig.Eventually(t, "the worker's silence", func() bool {
		c.Workers[0].Proxy.Hang()
		for _, path := range everyPage(job.ID) {
			began := time.Now()
			c.Pages().Get(path).Want(http.StatusOK)
			if took := time.Since(began); took >= 3*time.Second {
				t.Fatalf("%s took %s, as long as waiting for the worker", path, took)
			}
		}
		return strings.Contains(c.Get("/locks").Body, `"unsampled":["worker-1"]`)
	})
}
