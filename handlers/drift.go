package handlers

import (
	"net/http"

	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/views"
)

// ShowDrift shows drift with the plan of each repair. A script waits for a new measurement, and a page gets it when it comes.
func (c *Console) ShowDrift(w http.ResponseWriter, r *http.Request) error {
	measure := c.Drift.Recent
	if wantsJSON(r) {
		measure = c.Drift.Measure
	}
	report, err := measure(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, report, views.Drift(report))
}

// RepairForm asks for one table's repair.
var RepairForm = JobForm{read: func(_ *http.Request, f *Form) (plans.Request, error) {
	return plans.Request{Repair: &drift.Request{Table: f.tableName("table", f.text("table")), Locks: f.lockPolicy(lockwait.Default, maxLockTimeout)}}, nil
}}
