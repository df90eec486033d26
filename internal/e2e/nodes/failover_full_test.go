//go:build full

package nodes

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestAFailoverNeedsNoOperator(t *testing.T) {
	c := rig.New(t, rig.Options{Unenrolled: true, CoordinatorSettings: ownServer, WorkerSettings: ownServer})
	standbys := map[*rig.Node]*rig.Node{}
	for _, node := range []*rig.Node{c.Coordinator, c.Workers[0]} {
		// The standby comes first, so that it has to be passed over.
		standbys[node] = node.StartSynchronousStandby()
		node.Hosts = standbys[node].Server.Address() + "," + node.Server.Address()
	}
	c.AddFlags()
	c.Enroll(c.Workers[0])
	c.Enroll(c.Workers[1])
	c.Owner.Exec("CREATE TABLE t (id bigserial, k bigint, tag text)")
	c.Distribute("t", "k", 4)
	routed, gateway := c.Route(c.Workers[1]), c.NewGateway(rig.GatewayOptions{})
	c.Coordinator.Want("t", "SELECT 'target_session_attrs=read-write' = ANY (srvoptions) FROM pg_foreign_server WHERE srvname = 'shardhelm_worker_1'")
	gateway.SwitchOn()
	direct := rig.Open(t, strings.Replace(c.Coordinator.ConsoleURL(), rig.ConsoleRole+":", rig.AppRole+":", 1))
	ways := []*rig.DB{direct, routed, gateway.As(rig.AppRole)}

	// Each write has rows on both workers. One that fails may or may not have been made.
	var stopped atomic.Bool
	var acknowledged sync.Map
	var clients sync.WaitGroup
	commits := make([]atomic.Int64, len(ways))
	for i, way := range ways {
		clients.Go(func() {
			for n := 0; !stopped.Load(); n++ {
				if tag := fmt.Sprintf("%d-%d", i, n); way.Try("INSERT INTO t (k, tag) SELECT generate_series(1, 10), $1", tag) == nil {
					acknowledged.Store(tag, true)
					commits[i].Add(1)
				}
			}
		})
	}
	stop := func() {
		stopped.Store(true)
		clients.Wait()
	}
	t.Cleanup(stop)
	goesOn := func() {
		for i := range commits {
			target := commits[i].Load() + 20
			rig.Eventually(t, fmt.Sprintf("commits of client %d", i), func() bool { return commits[i].Load() >= target })
		}
	}
	for _, node := range []*rig.Node{c.Workers[0], c.Coordinator} {
		goesOn()
		node.Server.Crash()
		standbys[node].Want("t", "SELECT pg_promote()")
	}
	goesOn()
	stop()

	c.AwaitProblems()
	c.Change("ALTER TABLE t ADD c int")
	whole := map[string]bool{}
	for _, tag := range routed.Rows("SELECT tag FROM t GROUP BY tag HAVING count(*) = 10") {
		whole[tag] = true
	}
	for tag := range acknowledged.Range {
		if !whole[fmt.Sprint(tag)] {
			t.Errorf("acknowledged write %s is lost", tag)
		}
	}
	routed.Want("", "SELECT tag FROM t WHERE tag LIKE '2-%' GROUP BY tag HAVING count(*) <> 10")
	c.Get("/drift").Want(http.StatusOK, `"findings":[]`)
}

func TestAReferenceCopyThatHasComeApartIsMended(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Owner.Exec(rig.SmallTable)
	c.Succeed("/references", rig.Form("table", "t", "accept", "all"))
	c.Workers[0].As(rig.ConsoleRole).Exec("UPDATE t SET v = 'apart' WHERE k = 1")
	c.AwaitProblems("drift on worker-1")
	c.AwaitProblems()
	c.App.Exec("UPDATE t SET v = 'together' WHERE k = 1")
	c.Pages().Get("/history").Want(http.StatusOK, "Repair public.t", "the console")
}
