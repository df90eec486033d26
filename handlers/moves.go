package handlers

import (
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/distribute"
	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/views"
)

// moveForm is a form that leads to a plan of moves.
type moveForm struct {
	kind string
	// plan reads the fields. It returns a refusal only for one that cannot be read.
	plan func(*Console, *http.Request, *form) (distribute.MovePlan, error)
	page func(views.Form, *distribute.MovePlan) templ.Component
}

var (
	oneMove = moveForm{kind: distribute.MoveKind, page: views.Move, plan: func(c *Console, r *http.Request, f *form) (distribute.MovePlan, error) {
		table, node, options := f.tableName("table", f.text("table")), f.text("node"), readOptions(f)
		shard := f.integer("shard", -1, 0, readiness.MaxShards-1)
		if f.text("shard") == "" {
			f.reject("shard", "Give the shard's index.")
		}
		if err := f.err(); err != nil {
			return distribute.MovePlan{}, err
		}
		return c.Distribute.PlanMove(r.Context(), table, shard, node, options)
	}}
	rebalance = moveForm{kind: distribute.RebalanceKind, page: views.Rebalance, plan: func(c *Console, r *http.Request, f *form) (distribute.MovePlan, error) {
		drain, options := f.text("drain"), readOptions(f)
		if err := f.err(); err != nil {
			return distribute.MovePlan{}, err
		}
		return c.Distribute.PlanRebalance(r.Context(), drain, options)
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
	by := origin(r, f)
	plan, err := m.plan(c, r, f)
	var id int64
	if err == nil {
		id, err = c.Distribute.StartMoves(r.Context(), m.kind, plan, by)
	}
	if err != nil {
		return refused(w, r, err, f, func(typed views.Form) templ.Component { return m.page(typed, nil) })
	}
	return started(w, r, id)
}

func readOptions(f *form) distribute.Options {
	return distribute.Options{Care: readCare(f), Verify: f.onOff("verify", true), Manual: f.choice("cutover", "auto", "manual") == "manual"}
}
