package handlers

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/ops/plans"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

const (
	jobsPerPage = 50
	longestWait = time.Hour
	// shownJobSQL is how many characters of its SQL a job comes with.
	shownJobSQL = 64 << 10
)

// jobDetail is a job with the beginning of its SQL, and the saved plan that started it.
type jobDetail struct {
	jobs.Job
	jobs.Excerpt
	Plan int64 `json:"plan_id,omitempty"`
}

// jobList is a page of jobs, newest first.
type jobList struct {
	Jobs []jobs.Job `json:"jobs"`
	// Before, if not 0, asks for the next page.
	Before int64 `json:"before,omitempty"`
}

// Jobs lists jobs, newest first.
func (c *Console) Jobs(w http.ResponseWriter, r *http.Request, f *Form) error {
	before := int64(f.integer("before", 0, 0, math.MaxInt))
	if err := f.err(); err != nil {
		return err
	}
	list, err := c.listJobs(r.Context(), before)
	if err != nil {
		return err
	}
	return answer(w, r, list, views.Jobs(list.Jobs, before == 0, list.Before))
}

func (c *Console) listJobs(ctx context.Context, before int64) (jobList, error) {
	found, err := c.Runner.List(ctx, jobs.Filter{Before: before, Limit: jobsPerPage + 1})
	if len(found) > jobsPerPage {
		return jobList{Jobs: found[:jobsPerPage], Before: found[jobsPerPage-1].ID}, nil
	}
	return jobList{Jobs: found}, err
}

// Job shows a job, after waiting for it if asked to.
func (c *Console) Job(w http.ResponseWriter, r *http.Request) error {
	id, err := parseID("job", pathValue(r, "id"))
	if err != nil {
		return err
	}
	f, err := readForm(r)
	if err != nil {
		return err
	}
	wait, page := f.duration("wait", 0, 0, longestWait), f.integer("page", 1, 1, math.MaxInt32)
	if err := f.err(); err != nil {
		return err
	}
	job, err := c.Runner.Await(r.Context(), id, wait)
	if err != nil {
		return err
	}
	view := c.jobView(job)
	view.Page = page
	if view.Excerpt, err = c.Runner.SQLExcerpt(r.Context(), id, shownJobSQL); err != nil {
		return err
	}
	startedBy, err := c.Plans.List(r.Context(), plans.Filter{Job: id, Limit: 1})
	if err != nil {
		return err
	}
	if len(startedBy) > 0 {
		view.Plan = startedBy[0]
	}
	return answer(w, r, jobDetail{Job: job, Excerpt: view.Excerpt, Plan: view.Plan.ID}, views.Job(view))
}

// AskJob cancels, pauses, resumes or cuts over.
func (c *Console) AskJob(w http.ResponseWriter, r *http.Request) error {
	id, err := parseID("job", pathValue(r, "id"))
	if err != nil {
		return err
	}
	action := jobs.Action(pathValue(r, "action"))
	if !slices.Contains([]jobs.Action{jobs.Cancel, jobs.Pause, jobs.Resume, jobs.CutOver, jobs.Abandon}, action) {
		return fmt.Errorf("action %q: %w", action, verdict.ErrNotFound)
	}
	if err := c.Runner.Request(r.Context(), id, action, actor(r)); err != nil {
		return err
	}
	job, err := c.Runner.Get(r.Context(), id)
	if err != nil {
		return err
	}
	return done(w, r, job, views.JobPath(id))
}

func (c *Console) jobView(job jobs.Job) views.JobView {
	return views.JobView{Job: job, Actions: c.Runner.Actions(job), Builds: c.Status.IndexBuilds(job.ID), Page: 1}
}

// JobSQL sends a job's whole SQL as text.
func (c *Console) JobSQL(w http.ResponseWriter, r *http.Request) error {
	id, err := parseID("job", pathValue(r, "id"))
	if err != nil {
		return err
	}
	if _, err := c.Runner.Get(r.Context(), id); err != nil {
		return err
	}
	sql, err := c.Runner.SQL(r.Context(), id)
	if err == nil {
		sendText(w, sql)
	}
	return err
}
