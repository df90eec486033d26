package faults

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
)

// betweenShards is not a fault point of the product. A repair is held there by a lock on its second shard.
const betweenShards fault.Point = "between two shards"

const (
	digestOf = "SELECT count(*), md5(string_agg(concat_ws(' ', k, id, v, n, stamp), ',' ORDER BY k, id)) FROM "
	hasIndex = "SELECT count(*) = 1 FROM pg_index WHERE indrelid = $1::regclass AND indisvalid AND NOT indisprimary"
)

// furtherWorks are broken only where they differ from coreWorks. The worker that is
// added, routes or is repaired is worker-1, since that is the one that the blows hit.
var furtherWorks = []work{
	{
		name: "new worker",
		cases: map[fault.Point][]blow{
			fault.DuringCopy:    {killConsole},
			fault.AfterCopy:     {crashWorker},
			fault.AfterDrain:    {cancelJob},
			fault.AfterPrepare:  {killConsole, crashCoordinator},
			fault.AfterDecision: {killConsole, crashWorker},
			fault.BeforeFinish:  {killConsole},
		},
		prepare: func(c *rig.Cluster) {
			c.Post("/nodes/worker-1/remove", nil).Want(http.StatusOK)
			c.Succeed("/references", rig.Form("table", "t", "accept", "all"))
		},
		start: func(c *rig.Cluster, point fault.Point) (int64, func()) {
			worker := c.Workers[0]
			return startUnanswered(c, point, "/nodes", rig.Form("name", worker.Name, "url", worker.ConsoleURL(), "link_address", worker.Server.Address()))
		},
		check: func(c *rig.Cluster, succeeded bool) {
			c.Coordinator.Want(fmt.Sprint(succeeded)[:1], "SELECT EXISTS (SELECT FROM shardhelm.workers WHERE name = 'worker-1')")
			wantTable(c, c.Workers[0].DB, succeeded)
			wantTable(c, c.Workers[1].DB, true)
		},
	},
	{
		name: "reference table",
		cases: map[fault.Point][]blow{
			fault.DuringCopy:     {crashWorker},
			fault.AfterApply:     {killConsole},
			fault.AfterDrain:     {cancelJob},
			fault.AfterPrepare:   {crashCoordinator},
			fault.AfterDecision:  {cutConnections},
			fault.BetweenCommits: {killConsole},
		},
		path: "/references", form: []string{"table", "t"},
		check: func(c *rig.Cluster, succeeded bool) {
			for _, worker := range c.Workers {
				wantTable(c, worker.DB, succeeded)
			}
		},
	},
	{
		name: "routing on", distributed: true,
		cases: map[fault.Point][]blow{
			fault.AfterPrepare:   {killConsole, cancelJob},
			fault.AfterDecision:  {crashWorker},
			fault.BetweenCommits: {killConsole},
		},
		prepare: func(c *rig.Cluster) { c.AllowRouting(c.Workers[0]) },
		start: func(c *rig.Cluster, point fault.Point) (int64, func()) {
			return startUnanswered(c, point, "/nodes/worker-1/routing", rig.Form("routing", "on"))
		},
		check: func(c *rig.Cluster, succeeded bool) {
			c.Coordinator.Want(fmt.Sprint(succeeded)[:1], "SELECT routing FROM shardhelm.workers WHERE name = 'worker-1'")
			wantTable(c, c.Workers[0].As(rig.AppRole), succeeded)
		},
	},
	withRoutingWorker("change", map[fault.Point][]blow{
		fault.AfterPrepare:   {crashWorker},
		fault.AfterDecision:  {crashCoordinator},
		fault.BetweenCommits: {killConsole, crashWorker},
	}),
	withRoutingWorker("move", map[fault.Point][]blow{
		fault.AfterDrain:     {cancelJob},
		fault.AfterPrepare:   {killConsole},
		fault.AfterDecision:  {crashWorker},
		fault.BetweenCommits: {killConsole},
	}),
	{
		name: "repair", distributed: true, partial: true,
		cases: map[fault.Point][]blow{betweenShards: {killConsole, crashWorker, crashCoordinator, cancelJob}},
		prepare: func(c *rig.Cluster) {
			c.Change("CREATE INDEX i ON t (n)")
			for _, p := range c.Placements("t") {
				p.Exec("DROP INDEX " + p.Text("SELECT indexrelid::regclass FROM pg_index WHERE indrelid = $1::regclass AND NOT indisprimary", p.Table))
			}
		},
		start: func(c *rig.Cluster, _ fault.Point) (int64, func()) {
			second := c.Placements("t")[2] // worker-1 has shards 0 and 2
			writer := second.Session()
			writer.Exec("BEGIN; LOCK " + second.Table + " IN ROW EXCLUSIVE MODE")
			job := c.Start("/drift/repairs", "table", "t")
			c.Until(job, "the repair waits for the writer", rig.BlockedBy(writer.Int("SELECT pg_backend_pid()")))
			return job, writer.Close
		},
		check: func(c *rig.Cluster, succeeded bool) {
			if !succeeded {
				// A canceled repair keeps the shards that it has mended, and another one mends the rest.
				first := c.Placements("t")[0]
				first.Want("t", hasIndex, first.Table)
				c.Succeed("/drift/repairs", rig.Form("table", "t", "accept", "all"))
			}
			everywhere(hasIndex)(c, true)
		},
	},
}

// withRoutingWorker returns one of coreWorks on a cluster in which worker-1 routes.
func withRoutingWorker(name string, cases map[fault.Point][]blow) work {
	w := coreWorks[slices.IndexFunc(coreWorks, func(w work) bool { return w.name == name })]
	check := w.check
	w.name, w.points, w.cases = name+" with a routing worker", nil, cases
	w.prepare = func(c *rig.Cluster) { c.Route(c.Workers[0]) }
	w.check = func(c *rig.Cluster, succeeded bool) {
		check(c, succeeded)
		c.Workers[0].Want(c.Coordinator.Text(rig.RouterShape), rig.RouterShape)
		wantTable(c, c.Workers[0].As(rig.AppRole), true)
	}
	return w
}

// startUnanswered starts a job by a request that the console answers only when the job has ended.
func startUnanswered(c *rig.Cluster, point fault.Point, path string, form url.Values) (job int64, release func()) {
	trap := c.Trap(point)
	c.PostInBackground(path, form)
	trap.Wait()
	return int64(c.Coordinator.Int("SELECT max(id) FROM shardhelm.jobs")), trap.Release
}

// wantTable wants a worker to show exactly the twin's rows under the name t, or to have no table of that name.
func wantTable(c *rig.Cluster, worker *rig.DB, exists bool) {
	if exists {
		worker.Want(c.Coordinator.Text(digestOf+"twin.t"), digestOf+"t")
	} else {
		worker.Want("NULL", "SELECT to_regclass('t')")
	}
}
