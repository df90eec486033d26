package handlers

import (
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

const tablesPerPage = 100

// Tables lists the application's tables.
func (c *Console) Tables(w http.ResponseWriter, r *http.Request, f *Form) error {
	view := views.TablesView{Search: f.text("search"), Page: f.integer("page", 1, 1, math.MaxInt32/tablesPerPage), PerPage: tablesPerPage}
	if err := f.err(); err != nil {
		return err
	}
	var err error
	if view.TableList, err = c.Status.Tables(r.Context(), view.Search, int32((view.Page-1)*tablesPerPage), tablesPerPage); err != nil {
		return err
	}
	return answer(w, r, view.TableList, views.Tables(view))
}

// Table shows one table, and finds the shard of a key if asked to.
func (c *Console) Table(w http.ResponseWriter, r *http.Request) error {
	name, err := tableInPath(r)
	if err != nil {
		return err
	}
	table, err := c.Status.Table(r.Context(), name)
	if err != nil {
		return err
	}
	f, err := readForm(r)
	if err != nil {
		return err
	}
	if auth.UserOf(r.Context()).Role.Includes(auth.Operator) {
		c.Status.SampleHeavyKeys(r.Context(), table)
	}
	if f.values.Has("key") {
		if table.Located, err = c.Status.Locate(r.Context(), table, f.raw("key")); err != nil {
			return refused(w, r, err, f, func(typed views.Form) templ.Component { return views.Table(table, typed) })
		}
	}
	return answer(w, r, table, views.Table(table, f.view()))
}

func tableInPath(r *http.Request) (sqltext.Name, error) {
	name, err := sqltext.ParseName(pathValue(r, "name"))
	if err != nil {
		return name, fmt.Errorf("table %w: %w", verdict.ErrNotFound, err)
	}
	return name, nil
}

// DropOldForm asks for the table from before a cutover to be dropped.
var DropOldForm = JobForm{read: func(r *http.Request, _ *Form) (plans.Request, error) {
	name, err := tableInPath(r)
	return plans.Request{DropOld: &name}, err
}}

// DropOld drops a table's old table. It answers once that is gone, or with the job if it has to wait.
func (c *Console) DropOld(w http.ResponseWriter, r *http.Request) error {
	request, id, err := c.startJob(r, DropOldForm, &Form{})
	if err != nil {
		return err
	}
	job, err := c.Runner.Await(r.Context(), id, 10*time.Second)
	switch {
	case err != nil:
		return err
	case job.State == jobs.Succeeded:
		return done(w, r, jobRef{ID: id}, views.TablePath(*request.DropOld))
	case job.State == jobs.Failed:
		return verdict.Problemf("job_failed", "%s. Nothing was changed.", job.Error).Err()
	}
	return started(w, r, id)
}
