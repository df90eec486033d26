package handlers

import (
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
	"github.com/shardhelm/shardhelm/views"
)

// ShowDrift measures drift, and shows it with the plan of each repair.
func (c *Console) ShowDrift(w http.ResponseWriter, r *http.Request) error {
	report, err := c.Drift.Measure(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, report, views.Drift(views.Form{}, report))
}

// StartRepair starts the job that repairs one table.
func (c *Console) StartRepair(w http.ResponseWriter, r *http.Request, f *Form) error {
	request := drift.Request{
		Table: f.tableName("table", f.text("table")), By: actor(r), Accept: f.list("accept"),
		Locks: f.lockPolicy(lockwait.Default, maxLockTimeout),
	}
	var id int64
	err := f.err()
	if err == nil {
		id, err = c.Drift.Repair(r.Context(), request)
	}
	if err == nil {
		return started(w, r, id)
	}
	if wantsJSON(r) {
		return err
	}
	report, measureErr := c.Drift.Measure(r.Context())
	if measureErr != nil {
		return measureErr
	}
	return refused(w, r, err, f, func(form views.Form) templ.Component { return views.Drift(form, report) })
}
