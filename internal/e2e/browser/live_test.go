package browser

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/hub"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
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
	b.Press("Check it")
	b.See("cannot be its own worker")
	b.Lacks(rig.Password)
	b.Press("Edit")
	b.Lacks(rig.Password)
	b.Until(`document.querySelector("#url-notes .error").textContent.includes("cannot be its own worker")`)
	b.Look("nodes refused")
	b.Fill("url", c.Workers[0].URLFor(rig.ConsoleRole)) // the name is still there
	b.Press("Check it")
	b.Look("plan worker")
	b.Press("Run")
	awaitState(b, "succeeded")
	b.Press("Nodes")
	b.Until(`document.querySelectorAll("#nodes .badge.good").length === 2`)

	c.Workers[0].Server.Crash()
	b.Until(`document.querySelector("#nodes .badge.bad")`)
	b.Press("Overview")
	b.See("Cannot reach worker-1")
	b.Until(`document.querySelector(".node.bad").dataset.node === "worker-1"`)
	b.Look("overview outage")

	c.StopConsole()
	b.See("Reconnecting")
	c.Workers[0].Restart()
	c.StartConsole()
	b.See("Every node answers")
	b.Until(`document.getElementById("offline").hidden`)
}

func TestBrowserNoticesASocketThatFallsSilent(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1})
	proxy := rig.NewProxy(t, strings.TrimPrefix(c.URL, "http://"), 0)
	b := signedInBrowser(t, "http://"+proxy.Address())
	b.Until(`document.body.dataset.connected == "true"`)
	proxy.Hang()
	c.Change("CREATE TABLE made_meanwhile ()")
	b.See("made_meanwhile")
}

func signedInBrowser(t *testing.T, url string) *rig.Browser {
	t.Helper()
	b := rig.NewBrowser(t)
	b.Open(url)
	b.Fill("key", rig.Token)
	b.Press("Sign in")
	return b
}

// The job belongs to a console that knows a kind which this one does not, so the test is free to write its progress.
func TestBrowserKeepsTenThousandPlacementsCurrent(t *testing.T) {
	t.Parallel()
	const shards = 10000
	c := rig.New(t, rig.Options{Workers: 1, Unenrolled: true})
	table := jobs.TableProgress{Name: "public.orders", Workers: []string{"worker-1", "worker-2", "worker-3", "worker-4"}}
	for shard := range shards {
		table.Placements, table.States = append(table.Placements, shard%4), append(table.States, jobs.CellQueued)
	}
	progress := jobs.Progress{Tables: []jobs.TableProgress{table}, Phases: []jobs.PhaseProgress{{Name: "run"}, {Name: "commit", Final: true}}}
	save := func() {
		encoded, err := json.Marshal(progress)
		if err != nil {
			t.Fatal(err)
		}
		c.Coordinator.Exec("UPDATE shardhelm.jobs SET progress = $1, phase = 'run', state = 'running', started_at = now()", string(encoded))
	}
	c.Coordinator.Exec(`INSERT INTO shardhelm.jobs (kind, title, created_by, spec, exclusive_claims, shared_claims)
		VALUES ('elsewhere', 'Index public.orders', 'operator', '{}', '{}', '{}')`)

	b := signedInBrowser(t, c.URL+"/jobs/1")
	b.Until("document.body.dataset.connected")
	save()
	b.Until(`document.querySelectorAll(".map .q").length === 10000`)

	socket, _ := rig.DialLive(t, c.Client, "?job=1")
	var snapshot, change hub.View
	if err := socket.ReadJSON(&snapshot); err != nil {
		t.Fatal(err)
	}
	copy(table.States, jobs.CellStates(strings.Repeat("d", 6000)+strings.Repeat("r", 16)+"wf"))
	progress.Attempt, progress.Activity, progress.Tally = 3, "Waiting for a lock on worker-1.", jobs.Tally{Total: shards, Done: 6000, Failed: 1}
	progress.Waits = []jobs.Wait{{
		Node: "worker-1", Relation: "orders", Mode: "ShareLock", PID: 4711, Role: "app", State: "idle in transaction", Query: "UPDATE orders SET note = '<b>'", Seconds: 75,
	}}
	save()
	b.Until(`document.querySelectorAll(".map .d").length === 6000 && document.querySelector(".map .f").dataset.shard === "6017"`)
	b.See("3,982 queued", "process 4711", "note = '<b>'")
	b.Click("#placement-list summary")
	b.Until(`/6017\s+worker-2\s+failed/.test(document.querySelector("#placement-list tbody tr").innerText)`)
	b.Look("job large")

	// The time taken may tick first. Decoding adds each message to those before it.
	for len(change.Cells) == 0 {
		if err := socket.ReadJSON(&change); err != nil {
			t.Fatal(err)
		}
	}
	if snapshot.HTML["job-maps"] == "" || change.HTML["job-maps"] != "" || change.Cells["map-0"] != table.States.String() {
		t.Errorf("a change sent %d bytes of map and %d cells, want only the cells", len(change.HTML["job-maps"]), len(change.Cells["map-0"]))
	}
}
