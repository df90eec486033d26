package handlers

import (
	"context"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/observe/status"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/views"
)

// readTransferOptions reads the fields that every transfer takes.
func readTransferOptions(f *Form) transfer.Options {
	const megabyte, most = 1 << 20, 1 << 30
	return transfer.Options{
		Verify: f.onOff("verify", true), Manual: f.choice("cutover", "auto", "manual") == "manual",
		Limits: mover.Limits{
			RowsPerSecond: int64(f.integer("rate_limit", 0, 0, most)),
			WALBytes:      int64(f.integer("max_wal_mb", mover.DefaultWALBytes/megabyte, 1, most)) * megabyte,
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
