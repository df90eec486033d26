package rig

import (
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

const (
	linkSessions = "FROM pg_stat_activity WHERE starts_with(application_name, 'shardhelm link')"
	linksHold    = "SELECT count(*) FROM pg_locks WHERE pid IN (SELECT pid " + linkSessions + ") AND relation IN "
)

// holdBeforeCutover holds a job just before its cutover, while writers open their links. It returns what lets the job finish.
func holdBeforeCutover(c *Cluster) (finish func()) {
	c.CreateTwinned(100, "t")
	id := c.StartStreaming("table", "t", "key", "k", "shards", "4")
	c.App.Exec("INSERT INTO t (k, id) VALUES (500, 500)")
	c.Until(id, "a replayed change", func(job jobs.Job) bool { return job.Progress.Lag.Changes > 0 })
	opening := c.Trap(fault.WhileLinksOpen)
	c.Ask(id, jobs.CutOver)
	opening.Wait()
	c.Coordinator.Want("1", "UPDATE shardhelm.link_openings SET expires_at = 'infinity' RETURNING 1")
	return func() {
		opening.Release()
		c.Await(id, jobs.Succeeded)
	}
}

// WantLinksOpenedEarly checks what a write just before a cutover does for a session's links.
func (c *Cluster) WantLinksOpenedEarly() {
	finish := holdBeforeCutover(c)

	// Neither a locked shard of the first worker nor a locked route to the second may hold the writer up.
	shard, route := c.Workers[0].Session(), c.Coordinator.Session()
	shard.Exec("BEGIN; LOCK " + shard.Text("SELECT min(polrelid)::regclass FROM pg_policy"))
	route.Exec("BEGIN; ALTER FOREIGN TABLE " + route.Text("SELECT max(oid)::regclass FROM pg_class WHERE relkind = 'f' AND relispartition") + " ADD CHECK (true)")
	writer := c.App.Session()
	writer.Exec("BEGIN")
	for range c.Workers {
		writer.Exec("UPDATE t SET id = id WHERE id = 500")
	}
	shard.Exec("ROLLBACK")
	route.Exec("ROLLBACK")
	writer.Want("0", "SELECT count(*) FROM pg_locks JOIN pg_class ON oid = relation WHERE pid = pg_backend_pid() AND relispartition")
	for _, worker := range c.Workers {
		worker.Want("idle in transaction", "SELECT state "+linkSessions)
		worker.Want("0", linksHold+"(SELECT polrelid FROM pg_policy)")
	}
	writer.Exec("COMMIT")

	finish()
	writer.Want("101", "SELECT count(*) FROM t")
	c.Tidy()
}
