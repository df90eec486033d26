package handlers

import (
	"context"
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/backup"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/views"
)

// RestorePointForm asks for a restore point on every node.
var RestorePointForm = JobForm{
	read: func(_ *http.Request, f *Form) (plans.Request, error) {
		return plans.Request{RestorePoint: &backup.RestorePoint{Name: f.text("name"), Locks: f.lockPolicy(lockwait.Default, backup.MaxLockTimeout)}}, nil
	},
	page: func(_ *Console, _ context.Context, typed views.Form) (templ.Component, error) {
		return views.Backups(typed), nil
	},
}
