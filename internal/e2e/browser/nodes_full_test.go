//go:build full

package browser

import (
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestBrowserLooksAfterANode(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Superuser: true})
	c.Owner.Exec(rig.SmallTable)
	c.Distribute("t", "k", 4)
	next := c.Workers[0].TakeBackup().Start(nil)
	b := signedInBrowser(t, c.URL+"/nodes")
	b.Press("worker-1")
	b.See("coordinator has signed in and read a row")
	b.Fill("url", next.ConsoleURL())
	b.Press("Check and save")
	b.See("old_primary", "put it into the URL again")
	b.Look("node-hazard")
	if typed := b.Value("url"); strings.Contains(typed, rig.Password) || !strings.Contains(typed, next.Server.Address()) {
		t.Errorf("the form has come back with %q", typed)
	}
	b.Fill("url", next.ConsoleURL())
	b.Eval(`document.querySelectorAll("[name=accept]").forEach((box) => box.click())`)
	b.DoubleClick("Check and save")
	b.See("Saved.", next.Server.Address())
	c.Workers[0] = next
	b.Press("Rotate the password")
	b.See("The link has a new password")
	b.Reload()
	b.Press("Give it no new shards")
	b.See("draining", "Let it get new shards again")
	b.Look("node")

	older := c.Workers[1].NewStandby()
	c.AwaitGeneration()
	b.Open(c.URL)
	older.Promote()
	b.See("worker-2 has gone back in time")
	b.Look("overview-went-back")
	b.Press("Open the node")
	b.Click("#accept-loss summary")
	b.Look("node-went-back")
	b.Click("#accept-loss button")
	b.Until(`!document.body.innerText.includes("gone back in time")`)

	b.Open(c.URL + "/recovery")
	b.Press("Make a restore point")
	b.Fill("name", "it's")
	b.Press("Check it")
	b.See("A name is 1 to 63")
	b.Press("Edit")
	b.Fill("name", "before")
	b.Look("backups")
	b.Press("Check it")
	b.DoubleClick("Run")
	b.See("succeeded", "worker-2 has the point at")

	b.Open(c.URL + "/drift")
	b.See("No drift in 1 table")
	next.Exec("ALTER TABLE " + c.Placements("t")[0].Table + " SET (fillfactor = 50)")
	c.Drift()
	b.See("The storage options differ")
	c.Coordinator.Server.Stop()
	b.See("The coordinator does not answer")
	b.Open(c.URL)
	b.See("oordinator does not answer")
	b.Look("coordinator-down")
}
