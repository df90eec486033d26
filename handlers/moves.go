package handlers

import (
	"context"
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/ops/move"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/views"
)

// The forms for moving one shard, and for rebalancing or draining workers.
var (
	MoveForm = JobForm{page: (*Console).movePage, read: func(_ *http.Request, f *Form) (plans.Request, error) {
		request := move.Request{
			Table: f.tableName("table", f.text("table")), Node: f.text("node"), Options: readTransferOptions(f),
			Shard: f.integer("shard", -1, 0, readiness.MaxShards-1),
		}
		if f.text("shard") == "" {
			f.reject("shard", "Give the shard's index.")
		}
		return plans.Request{Move: &request}, nil
	}}
	RebalanceForm = JobForm{page: pageWithChoices(views.Rebalance), read: func(_ *http.Request, f *Form) (plans.Request, error) {
		return plans.Request{Move: &move.Request{Drain: f.text("drain"), Options: readTransferOptions(f)}}, nil
	}}
)

// movePage lists the shards of the form's table, or of the first table if it names none.
func (c *Console) movePage(ctx context.Context, typed views.Form) (_ templ.Component, err error) {
	view := views.MoveView{Form: typed}
	if view.Choices, err = c.Status.Choices(ctx); err != nil {
		return nil, err
	}
	if typed.Values.Get("table") == "" && len(view.Choices.Distributed) > 0 {
		typed.Values.Set("table", view.Choices.Distributed[0])
	}
	if table, unreadable := sqltext.ParseName(typed.Values.Get("table")); unreadable == nil {
		typed.Values.Set("table", table.String())
		view.Shards, err = c.Status.Shards(ctx, table)
	}
	return views.Move(view), err
}
