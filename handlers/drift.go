package handlers

import (
	"net/http"

	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/drift"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/views"
)

// ShowDrift measures drift, and shows it with the plan of each repair.
func (c *Console) ShowDrift(w http.ResponseWriter, r *http.Request) error {
	report, err := c.Drift.Measure(r.Context())
	if err != nil {
		return err
	}
	return answer(w, r, report, views.Drift(report))
}

// RepairForm asks for one table's repair.
var RepairForm = JobForm{read: func(_ *http.Request, f *Form) (plans.Request, error) {
	return plans.Request{Repair: &drift.Request{Table: f.tableName("table", f.text("table")), Locks: f.lockPolicy(lockwait.Default, maxLockTimeout)}}, nil
}}
