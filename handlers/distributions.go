package handlers

import (
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/distribute/readiness"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/views"
)

// NewDistribution shows the form, with the likeliest key for a table that comes without one.
func (c *Console) NewDistribution(w http.ResponseWriter, r *http.Request, f *Form) error {
	var view views.DistributionView
	if tables := f.tables("table"); len(tables) == 1 && !f.values.Has("key") && f.err() == nil {
		var err error
		if view.Keys, err = readiness.SuggestKeys(r.Context(), c.Cluster, tables[0]); err != nil {
			return err
		}
		if len(view.Keys) > 0 {
			view.Members = []readiness.Member{{Name: tables[0], Key: view.Keys[0].Column}}
			f.values.Set("key", sqltext.Ident(view.Keys[0].Column))
		}
	}
	view.Form = f.view()
	return sendPage(w, r, http.StatusOK, views.Distribution(view))
}

// PlanDistribution answers with the readiness report.
func (c *Console) PlanDistribution(w http.ResponseWriter, r *http.Request, f *Form) error {
	request := readDistribution(f)
	if err := f.err(); err != nil {
		return refused(w, r, err, f, distributionForm)
	}
	report, err := c.Distribute.Plan(r.Context(), request)
	if err != nil {
		return err
	}
	return answer(w, r, report, distributionReport(request, report, views.Form{Values: f.values, Problems: report.Problems}))
}

// StartDistribution starts a distribution.
func (c *Console) StartDistribution(w http.ResponseWriter, r *http.Request, f *Form) error {
	return c.startDistribution(w, r, f, readDistribution(f))
}

// StartReference makes reference tables.
func (c *Console) StartReference(w http.ResponseWriter, r *http.Request, f *Form) error {
	request := readDistributionOptions(f)
	for _, name := range f.tables("table") {
		request.Members = append(request.Members, readiness.Member{Name: name})
	}
	// If it is refused, a browser gets the distribution's form, where these have a field of their own.
	f.values["reference"], f.values["table"] = f.values["table"], nil
	return c.startDistribution(w, r, f, request)
}

func (c *Console) startDistribution(w http.ResponseWriter, r *http.Request, f *Form, request readiness.Request) error {
	by := requester(r, f)
	if err := f.err(); err != nil {
		return refused(w, r, err, f, distributionForm)
	}
	id, refusal := c.Distribute.Start(r.Context(), request, by)
	if refusal == nil {
		return started(w, r, id)
	}
	if wantsJSON(r) {
		return refusal
	}
	report, err := c.Distribute.Plan(r.Context(), request)
	if err != nil {
		return err
	}
	return refused(w, r, refusal, f, func(typed views.Form) templ.Component { return distributionReport(request, report, typed) })
}

func distributionForm(typed views.Form) templ.Component {
	return views.Distribution(views.DistributionView{Form: typed})
}

func distributionReport(request readiness.Request, report readiness.Report, typed views.Form) templ.Component {
	return views.Distribution(views.DistributionView{Form: typed, Members: request.Members, Keys: report.Keys, Report: &report})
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
