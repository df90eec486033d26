package handlers

import (
	"math"
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/ops/backup"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/ops/move"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/ops/reshard"
	"github.com/shardhelm/shardhelm/internal/ops/undistribute"
	"github.com/shardhelm/shardhelm/internal/ops/workers"
	"github.com/shardhelm/shardhelm/views"
)

const plansPerPage = 50

// editForms holds the form in which a plan is edited, by its kind of job. The other kinds have no fields to edit.
var editForms = map[string]JobForm{
	change.Kind: ChangeForm, readiness.Kind: DistributionForm, move.Kind: MoveForm, move.RebalanceKind: RebalanceForm,
	undistribute.Kind: UndistributionForm, workers.AddKind: WorkerForm, backup.RestorePointKind: RestorePointForm, reshard.Kind: ReshardForm,
}

// planList is a page of plans, newest first.
type planList struct {
	Plans []plans.Entry `json:"plans"`
	// Before, if not 0, asks for the next page.
	Before int64 `json:"before,omitempty"`
}

// ListPlans lists the saved plans.
func (c *Console) ListPlans(w http.ResponseWriter, r *http.Request, f *Form) error {
	before := f.integer("before", 0, 0, math.MaxInt)
	if err := f.err(); err != nil {
		return err
	}
	found, err := c.Plans.List(r.Context(), plans.Filter{Before: int64(before), Limit: plansPerPage + 1})
	if err != nil {
		return err
	}
	list := planList{Plans: found}
	if len(found) > plansPerPage {
		list = planList{Plans: found[:plansPerPage], Before: found[plansPerPage-1].ID}
	}
	return answer(w, r, list, views.Plans(list.Plans, list.Before))
}

// WithPlan returns a handler that reads the request's form and the plan in its path, and passes both to next.
func (c *Console) WithPlan(next func(http.ResponseWriter, *http.Request, *Form, plans.Plan) error) Handler {
	return WithForm(func(w http.ResponseWriter, r *http.Request, f *Form) error {
		id, err := parseID("plan", pathValue(r, "id"))
		if err != nil {
			return err
		}
		plan, err := c.Plans.Get(r.Context(), id)
		if err != nil {
			return err
		}
		return next(w, r, f, plan)
	})
}

// PlanBytes returns the size of the script of the plan in a request's path. It is 0 if the request is going to fail.
func (c *Console) PlanBytes(r *http.Request) (size int64) {
	if id, err := parseID("plan", pathValue(r, "id")); err == nil {
		size, _ = c.Plans.ScriptBytes(r.Context(), id) // the handler reports it
	}
	return size
}

// ShowPlan shows a plan. For an operator who comes back from one of its fixes, it is checked again first.
func (c *Console) ShowPlan(w http.ResponseWriter, r *http.Request, f *Form, plan plans.Plan) (err error) {
	if auth.UserOf(r.Context()).Role.Includes(auth.Operator) {
		if plan, err = c.Plans.Renew(r.Context(), plan); err != nil {
			return err
		}
	}
	return answer(w, r, plan, planPage(plan, f.view()))
}

func planPage(plan plans.Plan, typed views.Form) templ.Component {
	_, editable := editForms[plan.Kind]
	return views.Plan(views.PlanView{Plan: plan, Editable: editable, Typed: typed})
}

// PlanSQL sends a plan's whole SQL as text.
func (c *Console) PlanSQL(w http.ResponseWriter, r *http.Request, _ *Form, plan plans.Plan) error {
	sql, err := c.Plans.SQL(r.Context(), plan.ID)
	if err == nil {
		sendText(w, sql)
	}
	return err
}

// EditPlan shows the form that a plan was made from, with the same fields. Sending it makes a new plan.
func (c *Console) EditPlan(w http.ResponseWriter, r *http.Request, _ *Form, plan plans.Plan) error {
	j, editable := editForms[plan.Kind]
	if !editable {
		return redirect(w, r, views.PlanPath(plan.ID))
	}
	sources, err := c.Plans.Sources(r.Context(), plan.ID)
	if err != nil {
		return err
	}
	return c.showForm(w, r, j, views.EditForm(plan, sources))
}

// RunPlan starts a plan's job, or answers with the one that it has started.
func (c *Console) RunPlan(w http.ResponseWriter, r *http.Request, f *Form, plan plans.Plan) error {
	accept := f.list("accept")
	if err := f.err(); err != nil {
		return err
	}
	id, err := c.Plans.Run(r.Context(), plan, actor(r), accept)
	if err != nil {
		return refused(w, r, err, f, func(typed views.Form) templ.Component { return planPage(plan, typed) })
	}
	return started(w, r, id)
}

// ApprovePlan records the user's approval.
func (c *Console) ApprovePlan(w http.ResponseWriter, r *http.Request, f *Form, plan plans.Plan) error {
	if err := c.Plans.Approve(r.Context(), plan, actor(r)); err != nil {
		return refused(w, r, err, f, func(typed views.Form) templ.Component { return planPage(plan, typed) })
	}
	return c.planSaved(w, r, plan.ID)
}

// PlanAgain saves a new plan of the same request.
func (c *Console) PlanAgain(w http.ResponseWriter, r *http.Request, _ *Form, plan plans.Plan) error {
	id, err := c.Plans.Again(r.Context(), plan, actor(r))
	if err != nil {
		return err
	}
	return c.planSaved(w, r, id)
}

func (c *Console) planSaved(w http.ResponseWriter, r *http.Request, id int64) error {
	if !wantsJSON(r) {
		return redirect(w, r, views.PlanPath(id))
	}
	plan, err := c.Plans.Get(r.Context(), id)
	if err != nil {
		return err
	}
	return sendJSON(w, http.StatusOK, plan)
}
