package browser

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/change"
)

// wantValue fails the test unless a field holds a value.
func wantValue(t *testing.T, b *rig.Browser, id, want string) {
	t.Helper()
	if got := b.Value(id); got != want {
		t.Errorf("on %s, %s holds %q, want %q", b.Eval("location.href"), id, got, want)
	}
}

// wantRefusalInSight fails the test unless the page says, without scrolling, that nothing was started.
func wantRefusalInSight(b *rig.Browser) {
	b.See("Nothing was started")
	b.Until(`(({ top, bottom }) => top >= 0 && bottom <= innerHeight)(document.getElementById("refusal").getBoundingClientRect())`)
}

func TestBrowserPlansAndRunsAChange(t *testing.T) {
	l := lab.New(t, rig.Options{})
	b := signedInBrowser(t, l.URL)
	const refused = "ALTER TABLE t ADD email text UNIQUE -- </textarea><b>"
	b.Open(l.URL + "/changes/new?sql=" + url.QueryEscape(refused))
	b.Press("Plan")
	b.See("Not ready", "must include the key k")
	b.Lacks(">Run<")
	b.Look("change-refused")

	// The script outlasts a look at its fix.
	b.Press("Open as a schema change")
	b.Press("back to that plan")
	b.Press("Edit")
	wantValue(t, b, "sql", refused)

	const sql = "ALTER TABLE t ADD email text DEFAULT 'none', ADD any_at timestamptz DEFAULT now();\nUPDATE t SET email = v || '@example.com';\nCREATE INDEX ON t (email);"
	b.Fill("sql", sql)
	b.Fill("lanes", "none")
	b.Press("Plan")
	wantRefusalInSight(b)
	b.Look("change-form-refused")
	b.Fill("lanes", "2")
	b.Press("Plan")
	plan := b.Eval("location.href")
	b.Back()
	b.Open(plan)
	b.Reload()
	b.See("One step", "On 4 placements of public.t", "ACCESS EXCLUSIVE", "CONCURRENTLY")
	b.Look("change-plan")
	b.Press("Run")
	wantRefusalInSight(b)
	b.See("Not accepted yet: " + change.HazardBlockingIndex)
	b.Look("change-unaccepted")
	b.Reload()
	b.Click("input[value=blocking_index]")
	before := l.Coordinator.Int("SELECT count(*) FROM shardhelm.jobs")
	b.DoubleClick("Run")
	awaitState(b, "succeeded")
	l.Coordinator.Want(fmt.Sprint(before+1), "SELECT count(*) FROM shardhelm.jobs")
	l.Twin.Exec(sql)
	l.Compare("a change from the browser")

	// What is typed after planning is another plan, with nothing accepted.
	b.Press("New change")
	b.Fill("sql", "ALTER TABLE t DROP email")
	b.Press("Plan")
	b.Lacks("<textarea")
	b.Click("input[value=data_loss]")
	b.Back()
	wantValue(t, b, "sql", "ALTER TABLE t DROP email")
	b.Fill("sql", "TRUNCATE u")
	b.Press("Plan")
	b.Press("Run")
	b.See("Not accepted yet: " + change.HazardDataLoss)
	l.Compare("a change that was not accepted")
}

func TestBrowserUploadsFilesAndKeepsThemThroughASignIn(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	dir := t.TempDir()
	file := func(name, sql string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(sql), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	endSignIn := func() { c.Coordinator.Exec("DELETE FROM shardhelm.secrets WHERE kind = 'browser'") }
	signInAgain := func(b *rig.Browser) {
		b.See("Your sign-in has ended, and nothing was started")
		b.Fill("key", rig.Token)
		b.Press("Sign in")
	}
	first := file("1.up.sql", "CREATE TABLE a (n int);\nINSERT INTO a VALUES (1);")

	b := signedInBrowser(t, c.URL+"/changes/new")
	b.Choose("file", first, file("1.down.sql", "DROP TABLE a"))
	endSignIn()
	b.Press("Plan")
	b.Look("sign-in ended")
	signInAgain(b)
	b.See("Apply 1.up.sql", "Skipped: 1.down.sql undoes a migration")
	b.Press("Edit")
	b.See("Keep 1.up.sql")
	b.Choose("file", file("2.up.sql", "INSERT INTO a VALUES (2)"))
	b.Look("change files")
	b.Press("Plan")
	b.Look("plan files")
	b.Lacks("DROP")
	b.Eval(tickEveryHazard)
	endSignIn()
	b.Press("Run")
	signInAgain(b)
	b.Press("Run")
	awaitState(b, "succeeded")

	b.Press("New change")
	b.Choose("file", first)
	b.Press("Plan")
	b.See("has already applied 1.up.sql")
	b.Lacks(">Run<")
	c.Coordinator.Want("1\n2", "TABLE a ORDER BY 1")

	// A script with a password is found by its last statement, and shown without the password.
	b.Press("New change")
	b.Fill("sql", "CREATE ROLE r PASSWORD '"+rig.Password+"';\n"+strings.Repeat("COMMENT ON TABLE a IS 'one of many statements';\n", 11)+"ALTER TABLE a ADD thirteenth int;")
	endSignIn()
	b.Press("Plan")
	signInAgain(b)
	b.Lacks(rig.Password)
	b.Press("Run")
	awaitState(b, "succeeded")
	b.Lacks(rig.Password)
	b.Open(c.URL + "/history?search=thirteenth")
	b.See("ADD thirteenth int")
	b.Lacks(rig.Password)
}

func TestBrowserEndsABlockerWhileTheJobRetries(t *testing.T) {
	l := lab.New(t, rig.Options{})
	l.Coordinator.Exec("GRANT pg_read_all_stats, pg_signal_backend TO " + rig.ConsoleRole)
	block := func(sql string) (blocker *rig.DB, job int64, confirmation string) {
		blocker = l.App.Session()
		pid := blocker.Int("SELECT pg_backend_pid()")
		blocker.Exec("BEGIN; SELECT FROM t")
		job = l.StartChange(sql, "lock_timeout", "50ms")
		l.Until(job, "a blocker", rig.BlockedBy(pid))
		return blocker, job, fmt.Sprintf("terminate-coordinator-%d", pid)
	}
	b := signedInBrowser(t, l.URL)
	for i, page := range []string{"/locks", ""} {
		_, job, confirmation := block(fmt.Sprintf("ALTER TABLE t ADD c%d int", i))
		if page == "" {
			page = fmt.Sprint("/jobs/", job)
			queued := l.StartChange("ALTER TABLE t ADD never_ran int")
			l.Ask(queued, jobs.Cancel)
			b.Open(fmt.Sprint(l.URL, "/jobs/", queued))
			b.See("ADD never_ran int", "Resume")
		}
		b.Open(l.URL + page)
		b.Click("#" + confirmation + " summary")
		b.Eval(fmt.Sprintf(`new MutationObserver(() => (window.lost ||= !document.getElementById(%q)?.open || !!document.querySelector(".held")))
			.observe(document.body, { subtree: true, childList: true, attributes: true })`, confirmation))
		attempt := l.Job(job).Progress.Attempt
		l.Until(job, "more attempts", func(j jobs.Job) bool { return j.Progress.Attempt >= attempt+2 })
		if b.Eval("Boolean(window.lost)") != "false" {
			t.Errorf("on %s, the blocker or its confirmation went away", page)
		}
		b.Look(fmt.Sprint("blocker ", i))
		b.Press("End the session")
		l.Await(job, jobs.Succeeded)
		b.Until(fmt.Sprintf("location.pathname === %q", page))
	}

	// A confirmation also outlasts its blocker, and then ends nothing.
	blocker, job, confirmation := block("ALTER TABLE t ADD d int")
	b.Open(l.URL + "/locks")
	b.Click("#" + confirmation + " summary")
	blocker.Exec("COMMIT")
	l.Await(job, jobs.Succeeded)
	b.See("The cluster has moved on")
	b.Press("End the session")
	wantRefusalInSight(b)
	blocker.Exec("SELECT 1")
}
