package handlers

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/views"
)

const maxLanes = 64

// ChangeForm asks for a schema change.
var ChangeForm = JobForm{
	read: readChange,
	page: func(_ *Console, _ context.Context, typed views.Form) (templ.Component, error) {
		return views.Change(typed), nil
	},
}

// Migrations lists the files that have been applied.
func (c *Console) Migrations(w http.ResponseWriter, r *http.Request) error {
	migrations, err := c.Changes.Migrations(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, change.History{Migrations: migrations}, views.Migrations(migrations))
}

func readChange(r *http.Request, f *Form) (plans.Request, error) {
	files, err := readFiles(r, f)
	request := change.Request{
		Scripts: files, Saved: f.saves, Record: f.onOff("record", f.saves),
		Locks: f.lockPolicy(lockwait.Default, maxChangeLockTimeout), Lanes: f.integer("lanes", change.DefaultLanes, 1, maxLanes),
	}
	switch sql := f.raw("sql"); {
	case len(f.values["sql"]) > 1, len(files) > 1 && !f.saves:
		f.reject("file", "Send one script at a time: each is a job of its own. Only a saved plan can have several files.")
	case len(files) > 0 && strings.TrimSpace(sql) != "":
		f.reject("file", "Give either SQL or a file, not both.")
	case len(files) == 0:
		// A browser sends the field "record" with typed SQL too.
		request.Scripts, request.Record = []change.Source{{Content: []byte(sql)}}, request.Record && !f.saves
	}
	return plans.Request{Change: &request}, err
}

// readFiles returns the files that the form has kept, and its uploads, each of which takes the place of a kept file with its name.
func readFiles(r *http.Request, f *Form) ([]change.Source, error) {
	uploads, err := f.files("file")
	if err != nil {
		return nil, err
	}
	var files []change.Source
	for _, value := range f.values[views.KeptField] {
		kept, err := views.ParseKeptFile(value)
		if err != nil {
			f.reject("file", "A file that the page had kept cannot be read. Choose it again.")
		} else if !slices.ContainsFunc(uploads, func(u upload) bool { return u.name == kept.Name }) {
			files = append(files, kept)
		}
	}
	for _, u := range uploads {
		files = append(files, change.Source{Name: strings.ToValidUTF8(u.name, "?"), Content: u.content})
	}
	if name := f.text("name"); len(files) == 1 {
		files[0].Name = cmp.Or(name, files[0].Name)
	} else if len(files) > 1 && name != "" {
		f.reject("name", "A name can be given to one file only.")
	}
	// A browser forgets a chosen file, so a form that comes back must hold it.
	if !wantsJSON(r) {
		f.values[views.KeptField] = views.KeepFiles(files)
	}
	return files, nil
}
