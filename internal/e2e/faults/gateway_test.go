package faults

import (
	"fmt"
	"testing"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
)

var clientCommitPoints = []fault.Point{
	fault.ClientBeforeRecord, fault.ClientBeforePrepare, fault.ClientAfterPrepare, fault.ClientAfterDecision, fault.ClientBetweenCommits,
}

// gatewayCluster has two gateways. The client is the owner's, and its links come through the other.
type gatewayCluster struct {
	*rig.Cluster
	other, owner *rig.Gateway
}

// A clientBlow is dealt while a client's commit stands at a point. It returns what to do once the commit has been let go.
type clientBlow struct {
	name string
	deal func(gatewayCluster) (mend func())
}

var clientBlows = []clientBlow{
	{"kill its gateway", func(c gatewayCluster) func() {
		c.owner.Kill()
		return c.owner.Start
	}},
	{"kill the gateway that passes its links on", func(c gatewayCluster) func() {
		c.other.Kill()
		return c.other.Start
	}},
	{"crash a worker", func(c gatewayCluster) func() {
		c.Workers[1].Server.Crash()
		return c.Workers[1].Restart
	}},
	{"crash the coordinator", func(c gatewayCluster) func() {
		c.Coordinator.Server.Crash()
		return c.Coordinator.Restart
	}},
}

type clientScenario struct {
	point fault.Point
	blow  clientBlow
	// direct says that the transaction uses no link.
	direct bool
}

func TestMatrixOfClientCommits(t *testing.T) {
	t.Parallel()
	var all []clientScenario
	for _, point := range clientCommitPoints {
		for _, blow := range clientBlows {
			all = append(all, clientScenario{point, blow, false}, clientScenario{point, blow, true})
		}
	}
	for _, s := range rig.Size([]clientScenario{{fault.ClientBetweenCommits, clientBlows[0], true}}, all) {
		t.Run(fmt.Sprintf("%s/%s/direct=%t", s.point, s.blow.name, s.direct), func(t *testing.T) {
			t.Parallel()
			s.run(t)
		})
	}
}

func setUpGateways(t *testing.T) gatewayCluster {
	t.Helper()
	c := gatewayCluster{Cluster: rig.New(t, rig.Options{})}
	c.Owner.Exec(`CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t SELECT k, 0 FROM generate_series(1, 20) k;
		CREATE TABLE ref (id int PRIMARY KEY, n int); INSERT INTO ref VALUES (1, 0); CREATE TABLE local (n int); INSERT INTO local VALUES (0)`)
	c.Succeed("/distributions", rig.MembersForm("t/k", "ref"))
	c.other, c.owner = c.UseGateways(rig.GatewayOptions{Process: true})
	// The gateways must recover by themselves.
	c.StopConsole()
	return c
}

const writeEverywhere = "UPDATE t SET n = n + 1; UPDATE ref SET n = n + 1; UPDATE local SET n = n + 1"

// wantEverywhere reads through a gateway, without waiting for recovery, and then each copy of the reference table.
func (c gatewayCluster) wantEverywhere(want string) {
	reader := c.other.As(rig.AppRole)
	reader.Want(want, "SELECT n FROM local UNION SELECT n FROM ref")
	reader.Want(want, "SELECT DISTINCT n FROM t")
	for _, worker := range c.Workers {
		worker.Until("SELECT count(*) = 0 FROM pg_prepared_xacts")
		worker.Want(want, "SELECT n FROM ref")
	}
	c.Coordinator.Until("SELECT count(*) = 0 FROM shardhelm.commit_records")
}

func (s clientScenario) run(t *testing.T) {
	t.Helper()
	c := setUpGateways(t)
	client, trap := c.owner.As(rig.AppRole).Session(), c.owner.Trap(s.point)
	if client.Exec("BEGIN"); s.direct {
		for key := 1; key <= 20; key++ {
			client.Exec("UPDATE t SET n = n + 1 WHERE k = $1", key)
		}
		client.Exec("UPDATE local SET n = n + 1")
	} else {
		client.Exec(writeEverywhere)
	}
	outcome := rig.Background(client, "COMMIT")
	trap.Wait()
	if s.point == fault.ClientBetweenCommits {
		c.Workers[0].Until("SELECT count(*) = 0 FROM pg_prepared_xacts")
	}
	mend := s.blow.deal(c)
	trap.Release()
	err := <-outcome
	mend()

	// A worker that has prepared keeps its part through a crash, so only that blow lets an undecided commit go through.
	committed := s.point == fault.ClientAfterDecision || s.point == fault.ClientBetweenCommits || s.point == fault.ClientAfterPrepare && s.blow.name == "crash a worker"
	// Without a link, the client does not depend on the other gateway.
	committed = committed || s.direct && s.blow.name == "kill the gateway that passes its links on"
	if err == nil && !committed || committed && pgerr.Code(err) != "" {
		t.Errorf("the client got %v for a transaction of which committed is %t", err, committed)
	}
	done := map[bool]int{true: 1}[committed]
	if s.direct && committed {
		c.other.As(rig.AppRole).Exec("UPDATE ref SET n = n + 1") // that takes links
	}
	c.wantEverywhere(fmt.Sprint(done))
	c.owner.As(rig.AppRole).Exec(writeEverywhere)
	c.wantEverywhere(fmt.Sprint(done + 1))
}

func TestAClientIsNeverToldOfAFailureForAWriteThatStays(t *testing.T) {
	t.Parallel()
	c := setUpGateways(t)
	client, trap := c.owner.As(rig.AppRole).Session(), c.owner.Trap(fault.ClientAfterPrepare)
	pid := client.Int("SELECT pg_backend_pid()")
	// The one worker that has written commits by itself, before the coordinator does.
	outcome := rig.Background(client, "UPDATE t SET n = 1 WHERE k = abs(1)")
	trap.Wait()
	c.Coordinator.Exec("SELECT pg_cancel_backend($1)", pid)
	if err := <-outcome; pgerr.Code(err) != "08007" {
		t.Errorf("the client got %v, want SQLSTATE 08007", err)
	}
	c.App.Want("1", "SELECT n FROM t WHERE k = 1")
}
