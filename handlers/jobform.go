package handlers

import (
	"context"
	"math"
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/views"
)

// JobForm is the form that asks for one kind of job.
type JobForm struct {
	// read adds a problem to the form for each field that it cannot read.
	read func(*http.Request, *Form) (plans.Request, error)
	// page is nil for a form that is only a button.
	page func(*Console, context.Context, views.Form) (templ.Component, error)
}

func (j JobForm) request(r *http.Request, f *Form) (plans.Request, error) {
	request, err := j.read(r, f)
	if err == nil {
		err = f.err()
	}
	return request, err
}

// New returns the handler that shows the form, filled in from the query string.
func (c *Console) New(j JobForm) Handler {
	return WithForm(func(w http.ResponseWriter, r *http.Request, f *Form) error { return c.showForm(w, r, j, f.view()) })
}

func (c *Console) showForm(w http.ResponseWriter, r *http.Request, j JobForm, typed views.Form) error {
	page, err := j.page(c, r.Context(), typed)
	if err != nil {
		return err
	}
	return sendPage(w, r, http.StatusOK, page)
}

// Plan returns the handler that says what the form's job would do. It saves the plan for a browser, and for a script that asks.
func (c *Console) Plan(j JobForm) Handler {
	return WithForm(func(w http.ResponseWriter, r *http.Request, f *Form) error {
		f.saves = f.onOff("save", false) || !wantsJSON(r)
		origin := plans.Origin{By: actor(r), Edits: int64(f.integer("edits", 0, 0, math.MaxInt)), Fixes: int64(f.integer("fixes_plan", 0, 0, math.MaxInt))}
		request, err := j.request(r, f)
		switch {
		case err != nil:
		case f.saves:
			var id int64
			origin.Fields = f.readValues("save", "edits", "fixes_plan")
			if id, err = c.Plans.Save(r.Context(), request, origin); err == nil {
				return c.planSaved(w, r, id)
			}
		default:
			var report plans.Report
			if report, err = c.Plans.Check(r.Context(), request); err == nil {
				streamJSON(w, report.WriteJSON)
				return nil
			}
		}
		return c.formRefused(w, r, j, f, err)
	})
}

// Start returns the handler that plans the form's job and starts it, in one call.
func (c *Console) Start(j JobForm) Handler {
	return WithForm(func(w http.ResponseWriter, r *http.Request, f *Form) error {
		_, id, err := c.startJob(r, j, f)
		if err != nil {
			return c.formRefused(w, r, j, f, err)
		}
		return started(w, r, id)
	})
}

func (c *Console) startJob(r *http.Request, j JobForm, f *Form) (request plans.Request, id int64, err error) {
	accept := f.list("accept")
	if request, err = j.request(r, f); err == nil {
		id, err = c.Plans.Start(r.Context(), request, actor(r), accept)
	}
	return request, id, err
}

// formRefused shows a browser its form again, whatever went wrong, so that nothing that was typed is lost.
func (c *Console) formRefused(w http.ResponseWriter, r *http.Request, j JobForm, f *Form, refusal error) error {
	if j.page == nil || wantsJSON(r) {
		return refusal
	}
	failure := c.logFailure(r, refusal)
	typed := f.view()
	typed.Problems = failure.asProblems()
	page, err := j.page(c, r.Context(), typed)
	if err != nil {
		return refusal
	}
	return sendRefusal(w, r, failure.status, typed.Problems, page)
}
