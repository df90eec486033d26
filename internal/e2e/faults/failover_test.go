package faults

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

const (
	writeMore = "INSERT INTO t SELECT i % 50, i FROM generate_series(5001, 5506) i; INSERT INTO twin.t SELECT i % 50, i FROM generate_series(5001, 5506) i"
	wentBack  = "gone back in time"
)

// A transfer is a kind of job that streams table t from a source to a target.
type transfer struct {
	name string
	// start returns a job that has copied the table and waits for its cutover.
	start          func(c *rig.Cluster) int64
	source, target int
}

var transfers = []transfer{
	{name: "distribution", source: 0, target: 1, start: func(c *rig.Cluster) int64 {
		return c.Start("/distributions", "table", "t", "key", "k", "shards", "4", "cutover", "manual")
	}},
	{name: "reference", source: 0, target: 2, start: func(c *rig.Cluster) int64 {
		return c.Start("/distributions", "reference", "t", "cutover", "manual")
	}},
	{name: "move", source: 1, target: 2, start: func(c *rig.Cluster) int64 {
		c.Distribute("t", "k", 1)
		return c.Start("/moves", "table", "t", "shard", "0", "node", "worker-2", "cutover", "manual")
	}},
	{name: "undistribution", source: 1, target: 0, start: func(c *rig.Cluster) int64 {
		c.Distribute("t", "k", 1)
		return c.Start("/undistributions", "table", "t", "cutover", "manual")
	}},
}

type transferTest func(t *testing.T, c *rig.Cluster, job int64, source, target *rig.Node)

func eachTransfer(t *testing.T, options rig.Options, test transferTest) {
	t.Helper()
	for _, kind := range chooseTransfers(t) {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			c := rig.New(t, options)
			c.CreateTwinned(rows, "t")
			job := kind.start(c)
			c.Await(job, jobs.Waiting)
			test(t, c, job, c.Nodes()[kind.source], c.Nodes()[kind.target])
		})
	}
}

// awaitSlot returns once the source's slot has passed all that is committed there.
func awaitSlot(source *rig.Node) {
	source.Until("SELECT confirmed_flush_lsn >= $1::pg_lsn FROM pg_replication_slots", source.Text("SELECT pg_current_wal_lsn()"))
}

// askAgain asks for the cutover once the console answers. A job that has failed by then refuses.
func askAgain(t *testing.T, c *rig.Cluster, job int64) {
	t.Helper()
	rig.Eventually(t, "the console answers", func() bool {
		return c.Post(fmt.Sprintf("/jobs/%d/cutover", job), nil).Status < http.StatusInternalServerError
	})
}

func wantFailure(t *testing.T, c *rig.Cluster, job int64, texts ...string) {
	t.Helper()
	state, message := ended(c, job)
	for _, text := range texts {
		if state != jobs.Failed || !strings.Contains(message, text) {
			t.Fatalf("the job is %s: %s\nwant a failure that says %q", state, message, text)
		}
	}
}

func TestATargetThatHasLostChangesFailsTheJob(t *testing.T) {
	t.Parallel()
	eachTransfer(t, rig.Options{}, func(t *testing.T, c *rig.Cluster, job int64, source, target *rig.Node) {
		standby := target.NewStandby()
		c.Coordinator.As(rig.OwnerRole).Session().Exec(writeMore)
		awaitSlot(source)
		standby.Promote()
		askAgain(t, c, job)
		wantFailure(t, c, job, target.Name, wentBack)
		c.Coordinator.Want("1506", "SELECT count(*) FROM t")
		c.Tidy()
	})
}

func TestASourceThatHasLostChangesFailsTheJob(t *testing.T) {
	t.Parallel()
	eachTransfer(t, rig.Options{}, func(t *testing.T, c *rig.Cluster, job int64, source, target *rig.Node) {
		c.Ask(job, jobs.Pause)
		source.Until("SELECT NOT active FROM pg_replication_slots")
		standby := source.NewStandby().WithSlots()
		c.Ask(job, jobs.Resume)
		c.Coordinator.As(rig.OwnerRole).Session().Exec("DELETE FROM t WHERE id <= 10")
		awaitSlot(source)
		c.Ask(job, jobs.Pause)
		source.Until("SELECT NOT active FROM pg_replication_slots")
		standby.Promote()

		// The new primary writes past the position that the target has, so only the history tells them apart.
		source.Exec("CREATE TABLE filler AS SELECT generate_series(1, 1000); SELECT pg_switch_wal(); DROP TABLE filler; SELECT pg_switch_wal()")
		rig.Eventually(t, "the console answers", func() bool { return c.Post(fmt.Sprintf("/jobs/%d/resume", job), nil).Status == http.StatusOK })
		askAgain(t, c, job)
		wantFailure(t, c, job, source.Name, wentBack)
		c.Coordinator.Want("1000", "SELECT count(*) FROM t")
		target.Want("0", "SELECT count(*) FROM shardhelm.streams")
	})
}

func TestATargetThatLosesItsCutoverIsFilledAgain(t *testing.T) {
	t.Parallel()
	eachTransfer(t, rig.Options{}, func(t *testing.T, c *rig.Cluster, job int64, source, target *rig.Node) {
		// The coordinator cannot lack a cutover that it has decided. There, the source loses it instead.
		victim := target
		if target == c.Coordinator {
			victim = source
		}
		standby := victim.NewStandby()
		c.Owner.Session().Exec(writeMore)
		trap := c.Trap(fault.AfterDecision)
		c.Ask(job, jobs.CutOver)
		trap.Wait()
		standby.Promote()
		trap.Release()
		done := c.Await(job, jobs.Succeeded)
		if !slices.ContainsFunc(done.Progress.Timeline, func(e jobs.Event) bool { return strings.Contains(e.Message, "has lost the cutover") }) {
			t.Errorf("the timeline does not tell of the failover: %v", done.Progress.Timeline)
		}
		c.EqualTwins("t")
		c.Get("/drift").Want(http.StatusOK, `"findings":[]`)
		c.Tidy()
	})
}

func TestACoordinatorThatLosesACutoverDropsNothing(t *testing.T) {
	t.Parallel()
	eachTransfer(t, rig.Options{}, func(t *testing.T, c *rig.Cluster, job int64, _, target *rig.Node) {
		standby := c.Coordinator.NewStandby()
		trap := c.Trap(fault.BeforeFinish)
		c.Ask(job, jobs.CutOver)
		trap.Wait()
		const copies = "SELECT count(*) FROM pg_class WHERE relname = 't' AND relkind = 'r' AND relnamespace <> ALL (ARRAY[coalesce(to_regnamespace('twin'), 0), coalesce(to_regnamespace('shardhelm_template_1'), 0)])"
		before := target.Text(copies)
		standby.Promote()
		askAgain(t, c, job)
		wantFailure(t, c, job, "")
		target.Want(before, copies)
	})
}

// The console's session on the old coordinator stays open, so the job's owner does not know that it has been replaced.
func TestACoordinatorThatVanishesWithItsCutoverDropsNothing(t *testing.T) {
	t.Parallel()
	eachTransfer(t, rig.Options{Proxied: true}, func(t *testing.T, c *rig.Cluster, job int64, source, _ *rig.Node) {
		standby := c.Coordinator.NewStandby()
		trap := c.Trap(fault.BeforeFinish)
		c.Ask(job, jobs.CutOver)
		trap.Wait()
		const tables = "SELECT oid FROM pg_class WHERE relname ~ '^t($|_shardhelm_old)' AND relkind = 'r' ORDER BY 1"
		worker := c.Nodes()[max(slices.Index(c.Nodes(), source), 1)]
		before := worker.Text(tables)
		c.Coordinator.Proxy.Hang()
		standby.Promote()
		trap.Release()
		c.Coordinator.Until("SELECT epoch > 1 OR ended_at IS NOT NULL FROM shardhelm.jobs WHERE id = $1", job)
		askAgain(t, c, job)
		wantFailure(t, c, job, "")
		worker.Want(before, tables)
		c.Coordinator.Want("t", "SELECT to_regclass('t') IS NOT NULL")
	})
}

func TestARoutingWorkerThatLosesACutoverIsSwitchedAgain(t *testing.T) {
	t.Parallel()
	for _, kind := range chooseTransfers(t) {
		for _, router := range []int{0, 2} {
			t.Run(fmt.Sprintf("%s, worker-%d", kind.name, router+1), func(t *testing.T) {
				t.Parallel()
				c := rig.New(t, rig.Options{Workers: 3})
				c.CreateTwinned(rows, "t")
				worker := c.Workers[router]
				c.Route(worker)
				job := kind.start(c)
				c.Await(job, jobs.Waiting)
				standby := worker.NewStandby()
				trap := c.Trap(fault.BeforeFinish)
				c.Ask(job, jobs.CutOver)
				trap.Wait()
				standby.Promote()
				trap.Release()
				c.Await(job, jobs.Succeeded)
				if kind.name == "undistribution" {
					worker.Want("t", "SELECT to_regclass('t') IS NULL")
				} else {
					worker.As(rig.AppRole).Want("1000", "SELECT count(*) FROM t")
				}
				c.Get("/drift").Want(http.StatusOK, `"findings":[]`)
				c.Tidy()
			})
		}
	}
}

func TestANewWorkerIsHeldToTheSameChecks(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		point fault.Point
		blow  func(c *rig.Cluster, standby *rig.Standby)
		// failure is empty if the worker must be added.
		failure string
	}{
		"it loses its rows":    {fault.BeforeVerify, func(_ *rig.Cluster, s *rig.Standby) { s.Promote() }, wentBack},
		"it loses the cutover": {fault.AfterDecision, func(_ *rig.Cluster, s *rig.Standby) { s.Promote() }, ""},
		"the publication is altered": {fault.BeforeVerify, func(c *rig.Cluster, _ *rig.Standby) {
			c.Coordinator.Exec("ALTER PUBLICATION " + c.Coordinator.Text("SELECT pubname FROM pg_publication") + " SET (publish = 'insert')")
		}, "publication was altered"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.New(t, rig.Options{Unenrolled: true})
			c.Enroll(c.Workers[0])
			c.CreateTwinned(rows, "t")
			job := c.Succeed("/distributions", rig.Form("reference", "t", "accept", "all")).ID + 1
			worker, slot, trap := c.Workers[1], c.Trap(fault.AfterSlotCreated), c.Trap(test.point)
			var adding sync.WaitGroup
			defer adding.Wait()
			adding.Go(func() { c.Post("/nodes", rig.Form("name", worker.Name, "url", worker.ConsoleURL())) })
			slot.Wait()
			standby := worker.NewStandby()
			slot.Release()
			trap.Wait()
			test.blow(c, standby)
			trap.Release()
			if test.failure != "" {
				wantFailure(t, c, job, test.failure)
				return
			}
			c.Await(job, jobs.Succeeded)
			worker.Want("1000", "SELECT count(*) FROM t")
			c.Tidy()
		})
	}
}

func TestTheStreamIsNeverASynchronousStandby(t *testing.T) {
	t.Parallel()
	eachTransfer(t, rig.Options{}, func(_ *testing.T, c *rig.Cluster, job int64, source, _ *rig.Node) {
		setStandbys := func(names string) {
			source.Exec("ALTER SYSTEM SET synchronous_standby_names = " + names)
			source.Exec("SELECT pg_reload_conf()")
		}
		stopStandby := source.Follow()
		setStandbys("'*'")
		source.Until("SELECT sync_state = 'sync' FROM pg_stat_replication WHERE application_name = 'pg_receivewal'")
		source.Exec("CREATE TABLE other (n int)")
		awaitSlot(source)

		stopStandby()
		var writing sync.WaitGroup
		writer := source.Session()
		pid := writer.Int("SELECT pg_backend_pid()")
		writing.Go(func() { _ = writer.Try("INSERT INTO other VALUES (1)") })
		const waiting = "SELECT wait_event IS NOT DISTINCT FROM 'SyncRep' FROM pg_stat_activity WHERE pid = $1"
		source.Until(waiting, pid)
		// The stream reports that it has applied everything, and the commit still waits.
		source.Until("SELECT bool_and(write_lsn >= $1::pg_lsn) FROM pg_stat_replication", source.Text("SELECT pg_current_wal_flush_lsn()"))
		source.Want("t", waiting, pid)

		source.Follow()
		writing.Wait()
		c.Ask(job, jobs.CutOver)
		c.Await(job, jobs.Succeeded)
		c.EqualTwins("t")
		setStandbys("DEFAULT")
	})
}

func TestAFrozenWorkerDoesNotKeepTheOthersLocked(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(rows, "t")
	c.Distribute("t", "k", shards)
	holder := c.Workers[1].Session()
	holder.Exec("BEGIN; LOCK " + c.Placements("t")[1].Table)
	job := c.Start("/changes", "sql", addColumn, "lock_timeout", "1h")
	c.Until(job, "it waits on the worker", func(job jobs.Job) bool { return len(job.Progress.Waits) > 0 })

	thaw := c.Workers[1].Freeze()
	c.Until(job, "it lets go", func(job jobs.Job) bool {
		return strings.Contains(job.Progress.Activity, "worker-2: it does not answer")
	})
	c.Coordinator.Exec("BEGIN; LOCK ONLY t NOWAIT; COMMIT")
	thaw()
	holder.Exec("COMMIT")
	c.Await(job, jobs.Succeeded)
	everywhere(hasColumn)(c, true)
}

func TestACutoverThatGivesUpStopsOpeningLinks(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.CreateTwinned(rows, "t")
	job := c.Start("/distributions", "table", "t", "key", "k", "shards", "4", "cutover", "manual", "retry_for", "0s")
	c.Await(job, jobs.Waiting)
	c.Owner.Exec(writeMore)
	awaitSlot(c.Coordinator)
	reader := c.App.Session()
	reader.Exec("BEGIN; LOCK t IN ACCESS SHARE MODE")
	c.Ask(job, jobs.CutOver)
	c.Await(job, jobs.Waiting)

	// The reader keeps the trigger from being dropped, but it opens no link.
	const triggers = "SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'shardhelm_open_links%'"
	c.Coordinator.Want("1", triggers)
	writer := c.App.Session()
	writer.Exec("UPDATE t SET n = n WHERE id = 1")
	writer.Want("0", "SELECT count(*) FROM postgres_fdw_get_connections()")
	reader.Exec("COMMIT")
	c.Coordinator.Until("SELECT (" + triggers + ") = 0")
	c.Ask(job, jobs.CutOver)
	c.Await(job, jobs.Succeeded)
}
