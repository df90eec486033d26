package handlers

import (
	"context"
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/views"
)

// largestLimit bounds a rate limit, and a WAL ceiling in megabytes.
const megabyte, largestLimit = 1 << 20, 1 << 30

// readTransferOptions reads the fields that every transfer takes.
func readTransferOptions(f *Form) transfer.Options {
	return transfer.Options{
		Verify: f.onOff("verify", true), Manual: f.choice("cutover", "auto", "manual") == "manual",
		Limits: mover.Limits{
			RowsPerSecond: int64(f.integer("rate_limit", 0, 0, largestLimit)),
			WALBytes:      int64(f.integer("max_wal_mb", mover.DefaultWALBytes/megabyte, 1, largestLimit)) * megabyte,
		},
		Locks: f.lockPolicy(cutover.DefaultLocks, maxLockTimeout),
	}
}

// pageWithChoices returns the page of a form that offers workers and tables in lists.
func pageWithChoices(page func(views.Form, status.Choices) templ.Component) func(*Console, context.Context, views.Form) (templ.Component, error) {
	return func(c *Console, ctx context.Context, typed views.Form) (templ.Component, error) {
		choices, err := c.Status.Choices(ctx)
		return page(typed, choices), err
	}
}

// SetLimits changes the rate limit and the WAL ceiling of a transfer that has not ended.
func (c *Console) SetLimits(w http.ResponseWriter, r *http.Request, f *Form) error {
	id, err := parseID("job", pathValue(r, "id"))
	if err != nil {
		return err
	}
	job, err := c.Runner.Get(r.Context(), id)
	if err != nil {
		return err
	}
	limits := jobs.Limits{RowsPerSecond: int64(f.integer("rate_limit", transfer.Unchanged, 0, largestLimit)), WALBytes: transfer.Unchanged}
	if f.text("max_wal_mb") != "" {
		limits.WALBytes = int64(f.integer("max_wal_mb", 0, 1, largestLimit)) * megabyte
	}
	if !c.Runner.IsTransfer(job) {
		f.reject("rate_limit", "Job %d copies no rows.", id)
	}
	if err := f.err(); err != nil {
		return err
	}
	if err := transfer.SetLimits(r.Context(), c.Cluster, job, limits, actor(r)); err != nil {
		return err
	}
	// The job's own record follows within a second.
	if job.Progress.Limits != nil {
		shown := new(*job.Progress.Limits) // the running job shares the former ones
		job.Progress.Limits = shown
		if limits.RowsPerSecond != transfer.Unchanged {
			shown.RowsPerSecond = limits.RowsPerSecond
		}
		if limits.WALBytes != transfer.Unchanged {
			shown.WALBytes = limits.WALBytes
		}
	}
	return done(w, r, job, views.JobPath(id))
}
