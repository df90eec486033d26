package rig

import (
	"net/http"

	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

// SavedPlan is what every kind of saved plan has in its JSON.
type SavedPlan struct {
	plans.Entry
	verdict.Verdict
}

// Path returns the address of the plan's page, with something after it.
func (p SavedPlan) Path(after string) string { return views.PlanPath(p.ID) + after }

// Save saves a plan.
func (c *Client) Save(path string, pairs ...string) SavedPlan {
	c.t.Helper()
	return Decode[SavedPlan](c.Post(path, Form(append(pairs, "save", "on")...)).Want(http.StatusOK))
}

// Run runs a plan with every hazard accepted.
func (c *Client) Run(plan SavedPlan) Response {
	c.t.Helper()
	return c.Post(plan.Path("/run"), Form("accept", verdict.AcceptAll))
}

// Follow gets the page to which an answer redirects.
func (c *Client) Follow(answer Response) Response {
	c.t.Helper()
	return c.Pages().Get(answer.Want(http.StatusSeeOther).Header.Get("Location"))
}
