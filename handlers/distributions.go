package handlers

import (
	"context"
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/views"
)

// The forms that distribute tables, and that make reference tables. A browser edits both on the same page.
var (
	DistributionForm = JobForm{page: (*Console).distributionPage, read: func(_ *http.Request, f *Form) (plans.Request, error) {
		return plans.Request{Distribution: new(readDistribution(f))}, nil
	}}
	ReferenceForm = JobForm{page: (*Console).distributionPage, read: func(_ *http.Request, f *Form) (plans.Request, error) {
		request := readDistributionOptions(f)
		for _, name := range f.tables("table") {
			request.Members = append(request.Members, readiness.Member{Name: name})
		}
		f.rename("table", "reference")
		return plans.Request{Distribution: &request}, nil
	}}
)

// distributionPage suggests the likeliest key for a table that comes without one.
func (c *Console) distributionPage(ctx context.Context, typed views.Form) (_ templ.Component, err error) {
	view := views.DistributionView{Form: typed}
	if view.Choices, err = c.Status.Choices(ctx); err != nil {
		return nil, err
	}
	table, unreadable := sqltext.ParseName(typed.Values.Get("table"))
	if unreadable == nil && len(typed.Values["table"]) == 1 && !typed.Values.Has("key") {
		if view.Keys, err = readiness.SuggestKeys(ctx, c.Cluster, table); err != nil {
			return nil, err
		}
		if len(view.Keys) > 0 {
			typed.Values.Set("key", sqltext.Ident(view.Keys[0].Column))
		}
	}
	return views.Distribution(view), nil
}

// readDistribution skips the empty rows that the form has for further tables.
func readDistribution(f *Form) readiness.Request {
	request := readDistributionOptions(f)
	tables, keys := f.list("table"), f.list("key")
	if len(tables) != len(keys) {
		f.reject("key", "Give one key column for each table.")
		return request
	}
	for i, table := range tables {
		switch {
		case table == "" && keys[i] == "":
		case keys[i] == "":
			f.reject("key", "Give a key column for %s, or list it among the reference tables.", table)
		default:
			request.Members = append(request.Members, readiness.Member{Name: f.tableName("table", table), Key: columnName(keys[i])})
		}
	}
	for _, table := range f.list("reference") {
		if table != "" {
			request.Members = append(request.Members, readiness.Member{Name: f.tableName("reference", table)})
		}
	}
	return request
}

// columnName reads a column as it is written in SQL. One that cannot be read so is taken as it stands.
func columnName(text string) string {
	if parts, err := sqltext.ParseIdents(text); err == nil && len(parts) == 1 {
		return parts[0]
	}
	return text
}

func readDistributionOptions(f *Form) readiness.Request {
	return readiness.Request{
		Shards: f.integer("shards", 0, 1, readiness.MaxShards), ColocateWith: f.text("colocate_with"), OpenLinks: f.onOff("open_links", true),
		Options: readTransferOptions(f),
	}
}
