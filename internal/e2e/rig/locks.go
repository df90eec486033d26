package rig

import (
	"slices"

	"github.com/shardhelm/shardhelm/internal/jobs"
)

// BlockedBy returns the condition that a job names a process as its blocker.
func BlockedBy(pid int) func(jobs.Job) bool {
	return func(job jobs.Job) bool {
		return slices.ContainsFunc(job.Progress.Waits, func(w jobs.Wait) bool { return int(w.PID) == pid })
	}
}

// Background runs a statement that is going to wait, and returns its outcome once there is one.
func Background(session *DB, sql string) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- session.Try(sql) }()
	return outcome
}

// Deadlock makes two sessions wait for each other, each on another worker, in a table t that has a shard on each.
func (c *Cluster) Deadlock() (pids []int, outcomes []<-chan error) {
	var sessions []*DB
	var updates []string
	for i, shard := range c.TableDetail("t").Shards {
		session := c.App.Session()
		update := "UPDATE t SET v = '<b>' WHERE k = " + c.Workers[i].Text("SELECT min(k) FROM "+shard.Schema+".t")
		session.Exec("BEGIN; " + update)
		sessions, updates, pids = append(sessions, session), append(updates, update), append(pids, session.Int("SELECT pg_backend_pid()"))
	}
	return pids, []<-chan error{Background(sessions[0], updates[1]+"; ROLLBACK"), Background(sessions[1], updates[0]+"; ROLLBACK")}
}
