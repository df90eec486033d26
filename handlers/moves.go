package handlers

import (
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/ops/move"
	"github.com/shardhelm/shardhelm/views"
)

// MoveForm is a form that leads to a plan of moves.
type MoveForm struct {
	kind string
	// plan reads the fields. It returns a refusal only for one that cannot be read.
	plan func(*Console, *http.Request, *Form) (move.Plan, error)
	page func(views.Form, *move.Plan) templ.Component
}

// The forms for moving one shard, and for rebalancing or draining workers.
var (
	OneMove = MoveForm{kind: move.Kind, page: views.Move, plan: func(c *Console, r *http.Request, f *Form) (move.Plan, error) {
		table, node, options := f.tableName("table", f.text("table")), f.text("node"), readTransferOptions(f)
		shard := f.integer("shard", -1, 0, readiness.MaxShards-1)
		if f.text("shard") == "" {
			f.reject("shard", "Give the shard's index.")
		}
		if err := f.err(); err != nil {
			return move.Plan{}, err
		}
		return c.Move.PlanMove(r.Context(), table, shard, node, options)
	}}
	Rebalance = MoveForm{kind: move.RebalanceKind, page: views.Rebalance, plan: func(c *Console, r *http.Request, f *Form) (move.Plan, error) {
		drain, options := f.text("drain"), readTransferOptions(f)
		if err := f.err(); err != nil {
			return move.Plan{}, err
		}
		return c.Move.PlanRebalance(r.Context(), drain, options)
	}}
)

// NewMove returns the handler that shows the form.
func (c *Console) NewMove(m MoveForm) Handler {
	return WithForm(func(w http.ResponseWriter, r *http.Request, f *Form) error {
		return sendPage(w, r, http.StatusOK, m.unplanned(f.view()))
	})
}

// PlanMove returns the handler that answers with the plan.
func (c *Console) PlanMove(m MoveForm) Handler {
	return WithForm(func(w http.ResponseWriter, r *http.Request, f *Form) error {
		plan, err := m.plan(c, r, f)
		if err != nil {
			return refused(w, r, err, f, m.unplanned)
		}
		return answer(w, r, plan, m.page(views.Form{Values: f.values, Problems: plan.Problems}, &plan))
	})
}

// StartMove returns the handler that plans the moves and starts their job.
func (c *Console) StartMove(m MoveForm) Handler {
	return WithForm(func(w http.ResponseWriter, r *http.Request, f *Form) error {
		by := requester(r, f)
		plan, err := m.plan(c, r, f)
		var id int64
		if err == nil {
			id, err = c.Move.Start(r.Context(), m.kind, plan, by)
		}
		if err != nil {
			return refused(w, r, err, f, m.unplanned)
		}
		return started(w, r, id)
	})
}

func (m MoveForm) unplanned(typed views.Form) templ.Component { return m.page(typed, nil) }
