package gateway

import (
	"net/http"
	"slices"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/observe/status"
)

// wantOneVictim has two sessions each run its own statement and then the other's, and wants one of them to fail as in a deadlock.
func wantOneVictim(t *testing.T, sessions [2]*rig.DB, own, other [2]string) {
	t.Helper()
	for i, session := range sessions {
		// A deadlock that outlasts this fails with another SQLSTATE.
		session.Exec("BEGIN; SET LOCAL statement_timeout = '5s'; " + own[i])
	}
	outcomes := []<-chan error{rig.Background(sessions[0], other[0]), rig.Background(sessions[1], other[1])}
	codes := []string{pgerr.Code(<-outcomes[0]), pgerr.Code(<-outcomes[1])}
	if slices.Sort(codes); !slices.Equal(codes, []string{"", "40P01"}) {
		t.Errorf("the two got the SQLSTATEs %q, want none and 40P01", codes)
	}
	for _, session := range sessions {
		session.Exec("COMMIT")
	}
}

func TestDeadlockAcrossNodesHasOneVictim(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{})
	here, there, local := "UPDATE t SET n = n + 1 WHERE k = "+s.here, "UPDATE t SET n = n + 1 WHERE k = "+s.there, "SELECT pg_advisory_xact_lock(1)"
	t.Run("two workers", func(t *testing.T) {
		wantOneVictim(t, [2]*rig.DB{s.client(0), s.client(1)}, [2]string{here, there}, [2]string{there, here})
		s.Owner.Want("1\n1", "SELECT n FROM t")
	})
	t.Run("a worker and the coordinator", func(t *testing.T) {
		wantOneVictim(t, [2]*rig.DB{s.client(0), s.client(0)}, [2]string{here, local}, [2]string{local, here})
	})
	t.Run("with a session that is no gateway's client", func(t *testing.T) {
		wantOneVictim(t, [2]*rig.DB{s.client(1), s.App.Session()}, [2]string{here, local}, [2]string{local, here})
	})
	t.Run("through the pool", func(t *testing.T) {
		small := s.NewGateway(rig.GatewayOptions{Flags: []string{"--pool-size", "1"}}).As(rig.AppRole)
		insert := func(key string) string { return "INSERT INTO t SELECT " + key + ", pg_backend_pid()" }
		wantOneVictim(t, [2]*rig.DB{small.Session(), small.Session()}, [2]string{insert(s.here), insert(s.there)}, [2]string{insert(s.there), insert(s.here)})

		// Each gateway's pools are held by one client that waits for the pool, and by one that waits for the other gateway's row.
		other := s.NewGateway(rig.GatewayOptions{Flags: []string{"--pool-size", "1"}}).As(rig.AppRole)
		sessions := []*rig.DB{small.Session(), other.Session(), small.Session(), other.Session()}
		sessions[0].Exec("BEGIN; " + here)
		sessions[1].Exec("BEGIN; " + there)
		outcomes := []<-chan error{rig.Background(sessions[2], there), rig.Background(sessions[3], here)}
		awaitWaits(t, s.Cluster, 2)
		for i, sql := range []string{there, here} {
			outcomes = append(outcomes, rig.Background(sessions[i], "SET LOCAL statement_timeout = '10s'; "+sql+"; COMMIT"))
		}
		var codes []string
		for _, outcome := range outcomes {
			codes = append(codes, pgerr.Code(<-outcome))
		}
		if slices.Sort(codes); !slices.Equal(codes, []string{"", "", "", "40P01"}) {
			t.Errorf("the four got the SQLSTATEs %q, want one 40P01", codes)
		}
	})
}

func TestLocksTracesAWaitThroughThePool(t *testing.T) {
	t.Parallel()
	s := setUp(t, rig.GatewayOptions{})
	holder, waiter := s.client(0), s.client(1)
	pids := []int{holder.Int("SELECT pg_backend_pid()"), waiter.Int("SELECT pg_backend_pid()")}
	holder.Exec("SET application_name = 'billing'; BEGIN; UPDATE t SET n = 1 WHERE k = " + s.here)
	outcome := rig.Background(waiter, "UPDATE t SET n = n + 1 WHERE k = "+s.here)
	var blocker *status.Session
	rig.Eventually(t, "the wait shows between the two clients", func() bool {
		blockers := rig.Decode[status.Locks](s.Get("/locks").Want(http.StatusOK)).Blockers
		if len(blockers) == 1 {
			blocker = blockers[0]
		}
		return blocker != nil && int(blocker.PID) == pids[0] && len(blocker.Blocked) == 1 && int(blocker.Blocked[0].PID) == pids[1]
	})
	if wait := blocker.Blocked[0].Waits[0]; blocker.Node != "coordinator" || blocker.Application != "billing" || blocker.Role != rig.AppRole || wait.Node != "worker-1" {
		t.Errorf("the blocker is %+v, and the wait %+v", blocker, wait)
	}
	// Ending the client's session on the coordinator frees its rows on the worker.
	s.Coordinator.Exec("SELECT pg_terminate_backend($1)", pids[0])
	if err := <-outcome; err != nil {
		t.Fatal(err)
	}
	waiter.Want("1", "SELECT n FROM t WHERE k = "+s.here)
	holder.Fails("57P01", "SELECT 1")
}
