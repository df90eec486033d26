package handlers

import (
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/ops/undistribute"
	"github.com/shardhelm/shardhelm/views"
)

// NewUndistribution shows the form.
func (c *Console) NewUndistribution(w http.ResponseWriter, r *http.Request, f *Form) error {
	return sendPage(w, r, http.StatusOK, undistributionForm(f.view()))
}

// PlanUndistribution answers with the plan.
func (c *Console) PlanUndistribution(w http.ResponseWriter, r *http.Request, f *Form) error {
	request := readUndistribution(f)
	if err := f.err(); err != nil {
		return refused(w, r, err, f, undistributionForm)
	}
	plan, err := c.Undistribute.Plan(r.Context(), request)
	if err != nil {
		return err
	}
	return answer(w, r, plan, views.Undistribution(views.Form{Values: f.values, Problems: plan.Problems, Hazards: plan.Hazards}, &plan))
}

// StartUndistribution starts an undistribution.
func (c *Console) StartUndistribution(w http.ResponseWriter, r *http.Request, f *Form) error {
	request, by := readUndistribution(f), requester(r, f)
	var id int64
	err := f.err()
	if err == nil {
		id, err = c.Undistribute.Start(r.Context(), request, by)
	}
	if err != nil {
		return refused(w, r, err, f, undistributionForm)
	}
	return started(w, r, id)
}

func undistributionForm(typed views.Form) templ.Component { return views.Undistribution(typed, nil) }

// readUndistribution skips the empty field that the form has for a further table.
func readUndistribution(f *Form) undistribute.Request {
	request := undistribute.Request{Options: readTransferOptions(f)}
	for _, table := range f.list("table") {
		if table != "" {
			request.Tables = append(request.Tables, f.tableName("table", table))
		}
	}
	return request
}
