package plans

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/views"
)

// The client fails the test if any answer holds rig.Password.
func TestNoPageShowsAPassword(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	for _, sql := range []string{
		"CREATE ROLE r PASSWORD '%s'", "DO $$ BEGIN ALTER ROLE r PASSWORD '%s'; END $$", "ALTER ROLE nobody PASSWORD '%s'", "ALTER ROLE r PASSWORD '%s",
		`ALTER ROLE r PASSWORD "%s"`,
		"DO $$ BEGIN ALTER ROLE nobody PASSWORD '%s'; END $$", "DO $$ BEGIN EXECUTE 'ALTER ROLE nobody PASSWORD ''%s'''; END $$",
	} {
		sql = fmt.Sprintf(sql, rig.Password)
		c.Post("/changes/plan", rig.Form("sql", sql))
		plan := c.Save("/changes/plan", "sql", sql)
		paths := []string{plan.Path(""), plan.Path("/sql"), plan.Path("/edit"), "/plans", "/", "/jobs", "/history"}
		if answer := c.Run(plan); answer.Status == http.StatusAccepted {
			job := views.JobPath(answer.Started())
			paths = append([]string{job + "?wait=1m", job + "/sql"}, paths...)
		}
		for _, path := range paths {
			c.Get(path).Want(http.StatusOK)
			c.Pages().Get(path).Want(http.StatusOK)
		}
	}
	c.Change("ALTER ROLE r LOGIN")
	c.Coordinator.As("r").Want("r", "SELECT current_user")
	c.Get("/history?search="+rig.Password[:8]).Want(http.StatusOK, `"history":[]`)

	address := c.Workers[0].Server.Address()
	for _, url := range []string{"postgres://u:x@%s@" + address + "/app", "postgres://u:x@" + address + "/%s@" + address + "/app"} {
		form := rig.Form("name", "w", "url", fmt.Sprintf(url, rig.Password))
		c.Post("/nodes", form).Want(http.StatusUnprocessableEntity, "%40")
		c.Follow(c.Pages().Post("/workers/plan", form)).Want(http.StatusOK, "%40")
	}
	if log := c.Command.Stderr.String(); strings.Contains(log, rig.Password) {
		t.Errorf("the log holds a password:\n%s", log)
	}
}

func TestHistoryHasTheWholeRecord(t *testing.T) {
	l := lab.New(t, rig.Options{})
	found := func(search string, texts ...string) {
		t.Helper()
		l.Get("/history?"+rig.Form("search", search).Encode()).Want(http.StatusOK, texts...)
	}

	// A job has its whole SQL while it is still queued.
	l.Coordinator.Exec("GRANT pg_read_all_stats, pg_signal_backend TO " + rig.ConsoleRole)
	blocker := l.App.Session()
	pid := blocker.Int("SELECT pg_backend_pid()")
	blocker.Exec("BEGIN; SELECT 'in the way' FROM t")
	first := l.StartChange("ALTER TABLE t ADD a int", "lock_timeout", "20ms")
	began := l.Until(first, "a blocker", rig.BlockedBy(pid)).Progress.Waits[0].Began
	long := strings.Repeat("COMMENT ON TABLE t IS 'filler';\n", 3000) + "ALTER TABLE t ADD the_last int"
	queued := l.StartChange(long)
	found("THE_LAST", fmt.Sprintf(`"job":%d`, queued), `"cut":true`)
	l.Ask(queued, jobs.Cancel)
	l.Await(queued, jobs.Canceled)
	if sql := l.Get(views.JobPath(queued) + "/sql").Body; sql != long {
		t.Errorf("the job has %d bytes of SQL, want %d", len(sql), len(long))
	}

	end := func(began int64) rig.Response {
		return l.Post("/locks/terminate", rig.Form("node", "coordinator", "pid", fmt.Sprint(pid), "began", fmt.Sprint(began)))
	}
	end(began-1).Want(http.StatusNotFound, "has left the transaction")
	end(began).Want(http.StatusOK)
	l.Await(first, jobs.Succeeded)
	found("in the way", fmt.Sprintf("Ended the session of process %d on coordinator (role app", pid))

	node, shard := l.ShardOf("t", 1)
	node.Exec("ALTER TABLE " + shard + " ADD stray int")
	l.Await(l.Start("/drift/repairs", "table", "t"), jobs.Succeeded)
	found("stray", "Repair public.t", "shard 1", "DROP COLUMN stray")

	admin := l.Admin()
	token, id := admin.NewToken(auth.Admin)
	token.NewAccount("eve", auth.Admin)
	admin.Post(fmt.Sprintf("/tokens/%d/revoke", id), nil).Want(http.StatusOK)
	admin.Post("/accounts/eve/role", rig.Form("role", "viewer")).Want(http.StatusOK)
	admin.Post("/accounts/eve/password", rig.Form("password", rig.Password)).Want(http.StatusOK)
	admin.Post("/accounts/eve/remove", nil).Want(http.StatusOK)
	found("eve", fmt.Sprintf("with the role admin. This was done with token %d", id), "Gave eve the role viewer", "Set the password of eve", "Removed the account eve")
	found("token", fmt.Sprintf("Made token %d", id), fmt.Sprintf("Revoked token %d", id))
}

func TestAStoppedJobSaysWhatStayed(t *testing.T) {
	l := lab.New(t, rig.Options{})
	id := l.Start("/rebalances", "drain", "worker-1", "cutover", "manual")
	l.Await(id, jobs.Waiting)
	l.Get("/tables").Want(http.StatusOK, fmt.Sprintf(`"running_job":{"id":%d,"kind":"rebalance"}`, id))
	l.Ask(id, jobs.CutOver)
	l.Until(id, "the second move", func(job jobs.Job) bool { return job.Progress.Stayed != "" && job.State == jobs.Waiting })
	l.Ask(id, jobs.Cancel)
	job := l.Await(id, jobs.Canceled)
	if want := (jobs.Tally{Total: 4, Done: 2}); job.Title != "Drain worker-1 with 2 moves" || job.Placements != want {
		t.Errorf("%s has the placements %+v, want %+v", job.Title, job.Placements, want)
	}
	shown := job.Progress.Tables[0]
	for i, shard := range l.TableDetail(shown.Name).Shards {
		if worker := shown.Workers[shown.Placements[i]]; worker != shard.Node {
			t.Errorf("shard %d is on %s, and is shown on %s", i, shard.Node, worker)
		}
	}
	l.Get("/history").Want(http.StatusOK, "Moves that were made, and stay: 1 of 2.")

	l.Change("CREATE INDEX doomed ON t (v)")
	node, shard := l.ShardOf("t", 0)
	reader := node.Session()
	reader.Exec("BEGIN; SELECT FROM " + shard)
	id = l.StartChange("DROP INDEX CONCURRENTLY doomed")
	node.Until("SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event_type = 'Lock'")
	l.Ask(id, jobs.Cancel)
	reader.Exec("COMMIT")
	l.Await(id, jobs.Succeeded)
	for _, path := range []string{views.JobPath(id), "/history"} {
		l.Pages().Get(path).Want(http.StatusOK, jobs.CancelCameTooLate)
	}
}

func TestTheOverviewShowsOnlyWhatIsStillWrong(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, Unenrolled: true})
	problems := func() (n int) {
		for _, finding := range rig.Decode[status.Overview](c.Get("/")).Findings {
			if finding.Level == status.Problem {
				n++
			}
		}
		return n
	}
	// The link leads to a server that lacks the worker's role.
	for range 3 {
		c.Post("/nodes", rig.Form("name", "worker-1", "url", c.Workers[0].ConsoleURL(), "link_address", c.Coordinator.Server.Address())).Refused("link")
	}
	failing := problems()
	c.Enroll(c.Workers[0])
	if failing != 1 || problems() != 0 {
		t.Errorf("the overview has %d problems after three failures, and %d after the success", failing, problems())
	}
}
