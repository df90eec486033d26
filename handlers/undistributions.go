package handlers

import (
	"net/http"

	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/ops/undistribute"
	"github.com/shardhelm/shardhelm/views"
)

// UndistributionForm asks for tables to become local again.
var UndistributionForm = JobForm{page: pageWithChoices(views.Undistribution), read: func(_ *http.Request, f *Form) (plans.Request, error) {
	request := undistribute.Request{Options: readTransferOptions(f)}
	for _, table := range f.list("table") {
		if table != "" {
			request.Tables = append(request.Tables, f.tableName("table", table))
		}
	}
	return plans.Request{Undistribution: &request}, nil
}}
