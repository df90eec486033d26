package e2e

import (
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
)

func TestBrowserFollowsAnOutageAndALostSocket(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Unenrolled: true})
	b := rig.NewBrowser(t)
	b.Open(c.URL + "/nodes")
	b.Look("sign-in")
	b.Fill("key", rig.Token)
	b.Press("Sign in")

	b.Fill("name", "worker-1")
	b.Fill("url", c.Coordinator.URLFor(rig.ConsoleRole))
	b.Press("Check and add")
	b.Until(`document.querySelector("#url-notes .error").textContent.includes("cannot be its own worker")`)
	b.Look("nodes refused")
	b.Fill("url", c.Workers[0].URLFor(rig.ConsoleRole)) // the name is still there
	b.Press("Check and add")
	b.Until(`document.querySelectorAll("#nodes .badge.good").length === 2`)

	c.Workers[0].Server.Crash()
	b.Until(`document.querySelector("#nodes .badge.bad")`)
	b.Press("Overview")
	b.See("Cannot reach worker-1")
	b.Look("overview outage")

	c.StopConsole()
	b.See("Reconnecting")
	c.Workers[0].Restart()
	c.StartConsole()
	b.See("Every node answers")
	b.Until(`document.getElementById("offline").hidden`)
}
