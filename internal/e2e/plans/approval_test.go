package plans

import (
	"net/http"
	"testing"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
)

func TestAJobWithHazardsNeedsAnotherOperatorsApproval(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Workers: 1, Flags: []string{"--require-approval"}})
	c.Owner.Exec(rig.SmallTable)
	admin := c.Admin()
	ann, bob := admin.NewAccount("ann", auth.Operator), admin.NewAccount("bob", auth.Operator)
	annsToken, _ := ann.NewToken(auth.Operator)

	ann.Change("ALTER TABLE t ADD harmless int")
	ann.Await(ann.Run(ann.Save("/changes/plan", "sql", "ALTER TABLE t ADD harmless_too int")).Started(), jobs.Succeeded)
	for _, sql := range []string{"ALTER TABLE t DROP v", "DELETE FROM t"} {
		ann.Post("/changes", rig.Form("sql", sql, "accept", "all")).Want(http.StatusForbidden, "approval_required")
	}
	rig.WantExit(t, c.CLI("distribute", "t", "--key", "k", "--accept", "all"), 1, "another operator has approved")

	edited := ann.Save("/changes/plan", "sql", "ALTER TABLE t DROP harmless")
	plan := ann.Save("/changes/plan", "sql", "ALTER TABLE t DROP v", "edits", edited.Path("")[len("/plans/"):])
	if waiting := rig.Decode[struct {
		Plans []plans.Entry `json:"waiting_plans"`
	}](c.Get("/")).Plans; len(waiting) != 1 || waiting[0].ID != plan.ID || waiting[0].State != plans.NeedsApproval {
		t.Errorf("the overview lists %+v", waiting)
	}
	bob.Run(plan).Want(http.StatusForbidden, "approval_required")
	ann.Post(plan.Path("/approve"), nil).Want(http.StatusForbidden, "own_plan")
	annsToken.Post(plan.Path("/approve"), nil).Want(http.StatusForbidden, "own_plan")
	bob.Post(ann.Save("/changes/plan", "sql", "nonsense").Path("/approve"), nil).Refused("blocked")
	for _, approver := range []*rig.Client{bob, admin} {
		approver.Post(plan.Path("/approve"), nil).Want(http.StatusOK, `"approved_by":"bob"`, `"state":"ready"`)
	}

	// An approval is of one plan, and accepts nothing.
	ann.Run(edited).Want(http.StatusForbidden)
	ann.Run(rig.Decode[rig.SavedPlan](ann.Post(plan.Path("/again"), nil))).Want(http.StatusForbidden)
	ann.Post(plan.Path("/run"), nil).Want(http.StatusConflict, "data_loss")
	c.App.Want("1000", "SELECT count(v) FROM t")
	ann.Await(ann.Run(plan).Started(), jobs.Succeeded)
	distribution := ann.Save("/distributions/plan", "table", "t", "key", "k", "shards", "1")
	bob.Post(distribution.Path("/approve"), nil).Want(http.StatusOK)
	ann.Await(ann.Run(distribution).Started(), jobs.Succeeded)
	ann.Post("/tables/t/drop-old", nil).Want(http.StatusForbidden, "approval_required")
	c.Get("/history?search=bob").Want(http.StatusOK, `"approved_by":"bob"`, `"kind":"approval","by":"bob"`)
}
