package browser

import (
	"fmt"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestBrowserLocksRecoveryAndHistory(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	c.Coordinator.Exec("GRANT pg_read_all_stats, pg_signal_backend TO " + rig.ConsoleRole)
	c.Owner.Exec(rig.SmallTable)
	c.Distribute("t", "k", 2)
	b := signedInBrowser(t, c.URL+"/locks")
	b.See("No session waits")

	pids, outcomes := c.Deadlock()
	b.See("A deadlock across nodes", "v = '<b>'", "through its link")
	b.Click(fmt.Sprintf("#terminate-coordinator-%d summary", pids[0]))
	b.Look("locks")
	b.Press("End the session")
	if ended, freed := <-outcomes[0], <-outcomes[1]; ended == nil || freed != nil {
		t.Errorf("the sessions ended with %v and %v, want only the second let through", ended, freed)
	}
	b.See("No session waits")

	b.Press("Recovery")
	b.See("No transaction is in doubt", "old table")
	trap := c.Trap(fault.AfterPrepare)
	id := c.Start("/changes", "sql", "ALTER TABLE t ADD note text")
	b.Until(`document.querySelectorAll("#in-doubt .badge.warn").length === 3`)
	b.Look("recovery")
	trap.Release()
	c.Await(id, jobs.Succeeded)
	b.See("No transaction is in doubt")

	b.Press("Jobs")
	b.Press("History, with the SQL")
	b.Look("history")
	b.Fill("search", "add NOTE")
	b.Press("Search")
	b.Until(`document.querySelectorAll(".history-entry").length === 1 && document.querySelector(".history-entry .sql").innerText.includes("ADD note text")`)
}
