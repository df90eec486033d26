package handlers

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/views"
)

const maxLanes = 64

// NewChange shows the form for a schema change, filled in from the query string.
func (c *Console) NewChange(w http.ResponseWriter, r *http.Request, f *Form) error {
	return sendPage(w, r, http.StatusOK, unplannedChange(f.view()))
}

// PlanChange says what a script would do.
func (c *Console) PlanChange(w http.ResponseWriter, r *http.Request, f *Form) error {
	request, err := readChange(r, f)
	var plan change.Outline
	if err == nil {
		plan, err = c.Changes.Plan(r.Context(), request)
	}
	if err != nil {
		return refused(w, r, err, f, unplannedChange)
	}
	if wantsJSON(r) {
		streamJSON(w, plan.WriteJSON)
		return nil
	}
	form := views.Form{Values: f.values, Problems: plan.Problems, Hazards: plan.Hazards}
	return sendPage(w, r, http.StatusOK, views.Change(form, plan.First(views.MostStatements)))
}

// StartChange starts the job for a script.
func (c *Console) StartChange(w http.ResponseWriter, r *http.Request, f *Form) error {
	request, err := readChange(r, f)
	var id int64
	if err == nil {
		id, err = c.Changes.Start(r.Context(), request)
	}
	if err != nil {
		return refused(w, r, err, f, unplannedChange)
	}
	return started(w, r, id)
}

// Migrations lists the files that have been applied.
func (c *Console) Migrations(w http.ResponseWriter, r *http.Request) error {
	migrations, err := c.Changes.Migrations(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, change.History{Migrations: migrations}, views.Migrations(migrations))
}

func unplannedChange(form views.Form) templ.Component { return views.Change(form, change.Excerpt{}) }

func readChange(r *http.Request, f *Form) (change.Request, error) {
	files, err := f.files("file")
	if err != nil {
		return change.Request{}, err
	}
	request := change.Request{
		Script: []byte(f.raw("sql")),
		Record: f.onOff("record", false),
		Locks:  f.lockPolicy(lockwait.Default, maxChangeLockTimeout),
		Lanes:  f.integer("lanes", change.DefaultLanes, 1, maxLanes),
		Accept: f.list("accept"),
		By:     actor(r),
	}
	switch {
	case len(files) > 1, len(f.values["sql"]) > 1:
		f.reject("file", "Send one script at a time: each is a job of its own.")
	case len(files) == 1 && len(request.Script) > 0:
		f.reject("file", "Give either SQL or a file, not both.")
	case len(files) == 1:
		request.Script, request.Name = files[0].content, cmp.Or(f.text("name"), strings.ToValidUTF8(files[0].name, "?"))
		// A browser does not keep a chosen file, so the page that comes back holds its text.
		if text, err := script.Decode(request.Script); err == nil {
			f.values.Set("sql", text)
		}
	}
	return request, f.err()
}
