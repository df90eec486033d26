package handlers

import (
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/ops/move"
	"github.com/shardhelm/shardhelm/views"
)

// moveForm is a form that leads to a plan of moves.
type moveForm struct {
	kind string
	// plan reads the fields. It returns a refusal only for one that cannot be read.
	plan func(*Console, *http.Request, *form) (move.Plan, error)
	page func(views.Form, *move.Plan) templ.Component
}

var (
	oneMove = moveForm{kind: move.Kind, page: views.Move, plan: func(c *Console, r *http.Request, f *form) (move.Plan, error) {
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
	rebalance = moveForm{kind: move.RebalanceKind, page: views.Rebalance, plan: func(c *Console, r *http.Request, f *form) (move.Plan, error) {
		drain, options := f.text("drain"), readTransferOptions(f)
		if err := f.err(); err != nil {
			return move.Plan{}, err
		}
		return c.Move.PlanRebalance(r.Context(), drain, options)
	}}
)

// NewMove shows the form of a move.
func (c *Console) NewMove(w http.ResponseWriter, r *http.Request) error { return oneMove.show(w, r) }

// PlanMove answers with the plan of a move.
func (c *Console) PlanMove(w http.ResponseWriter, r *http.Request) error {
	return oneMove.answer(c, w, r)
}

// StartMove starts a move.
func (c *Console) StartMove(w http.ResponseWriter, r *http.Request) error {
	return oneMove.start(c, w, r)
}

// NewRebalance shows the form of a rebalance.
func (c *Console) NewRebalance(w http.ResponseWriter, r *http.Request) error {
	return rebalance.show(w, r)
}

// PlanRebalance answers with the plan of a rebalance.
func (c *Console) PlanRebalance(w http.ResponseWriter, r *http.Request) error {
	return rebalance.answer(c, w, r)
}

// StartRebalance starts a rebalance.
func (c *Console) StartRebalance(w http.ResponseWriter, r *http.Request) error {
	return rebalance.start(c, w, r)
}

func (m moveForm) show(w http.ResponseWriter, r *http.Request) error {
	f, err := readForm(r)
	if err != nil {
		return err
	}
	return sendPage(w, r, http.StatusOK, m.page(f.view(), nil))
}

func (m moveForm) answer(c *Console, w http.ResponseWriter, r *http.Request) error {
	f, err := readForm(r)
	if err != nil {
		return err
	}
	plan, err := m.plan(c, r, f)
	if err != nil {
		return refused(w, r, err, f, func(typed views.Form) templ.Component { return m.page(typed, nil) })
	}
	return answer(w, r, plan, m.page(views.Form{Values: f.values, Problems: plan.Problems}, &plan))
}

func (m moveForm) start(c *Console, w http.ResponseWriter, r *http.Request) error {
	f, err := readForm(r)
	if err != nil {
		return err
	}
	by := requester(r, f)
	plan, err := m.plan(c, r, f)
	var id int64
	if err == nil {
		id, err = c.Move.Start(r.Context(), m.kind, plan, by)
	}
	if err != nil {
		return refused(w, r, err, f, func(typed views.Form) templ.Component { return m.page(typed, nil) })
	}
	return started(w, r, id)
}
