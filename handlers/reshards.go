package handlers

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/ops/reshard"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/views"
)

// ReshardForm asks for another shard count for a table's group, or for other keys for some tables.
var ReshardForm = JobForm{page: (*Console).reshardPage, read: func(_ *http.Request, f *Form) (plans.Request, error) {
	request := reshard.Request{
		Options: readTransferOptions(f), Shards: f.integer("shards", 0, 1, readiness.MaxShards), ColocateWith: f.text("colocate_with"),
	}
	switch {
	case f.values.Has("key"):
		request.Members = readNewKeys(f)
	case len(f.values["table"]) > 1:
		f.reject("table", "Name one table, which stands for its whole group, or give each table a key.")
	case f.text("shards") == "" && request.ColocateWith == "":
		f.reject("shards", "Give the new number of shards.")
	default:
		request.Table = f.tableName("table", f.text("table"))
	}
	return plans.Request{Reshard: &request}, nil
}}

// readNewKeys leaves out a table whose key is empty, since the page has a row for each table of a group.
func readNewKeys(f *Form) (members []readiness.Member) {
	tables, keys := f.values["table"], f.values["key"]
	if len(tables) != len(keys) {
		f.reject("key", "Give one key for each table.")
		return nil
	}
	for i, table := range tables {
		if key := strings.TrimSpace(keys[i]); key != "" {
			members = append(members, readiness.Member{Name: f.tableName("table", strings.TrimSpace(table)), Key: columnName(key)})
		}
	}
	if len(members) == 0 || len(members) > readiness.MaxMembers {
		f.reject("key", "Give a key to at least one table, and to at most %d.", readiness.MaxMembers)
	}
	return members
}

// reshardPage offers the tables of the group of the form's first table.
func (c *Console) reshardPage(ctx context.Context, typed views.Form) (_ templ.Component, err error) {
	view := views.ReshardView{Form: typed}
	if view.Choices, err = c.Status.Choices(ctx); err != nil || len(view.Choices.Distributed) == 0 {
		return views.Reshard(view), err
	}
	name, err := sqltext.ParseName(typed.Values.Get("table"))
	if err != nil || !slices.Contains(view.Choices.Distributed, name.String()) {
		name, _ = sqltext.ParseName(view.Choices.Distributed[0]) // it was printed from a name
	}
	view.Table, err = c.Status.Table(ctx, name)
	return views.Reshard(view), err
}
