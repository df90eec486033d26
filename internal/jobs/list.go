package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Get returns a job, whichever console owns it.
func (r *Runner) Get(ctx context.Context, id int64) (Job, error) {
	row, err := r.cluster.Queries.GetJob(ctx, id)
	if pgerr.IsNoRows(err) {
		return Job{}, fmt.Errorf("job %d: %w", id, verdict.ErrNotFound)
	}
	if err != nil {
		return Job{}, fmt.Errorf("read job %d: %w", id, err)
	}
	return r.jobWithLiveProgress(ctx, row)
}

// Filter narrows a list of jobs.
type Filter struct {
	// Before, if not 0, leaves out this job and newer ones.
	Before int64
	// Claim, if not empty, keeps only jobs that claimed it exclusively.
	Claim string
	// Unfinished leaves out jobs that have ended.
	Unfinished bool
	// FailedWithin, if not 0, keeps only jobs that failed so recently, and were not followed by another try or by a job of their kind
	// that succeeded on the same tables or objects.
	FailedWithin time.Duration
	Limit        int32
}

// List returns jobs, newest first, without their placements, steps and timelines.
func (r *Runner) List(ctx context.Context, filter Filter) ([]Job, error) {
	rows, err := r.cluster.Queries.ListJobs(ctx, queries.ListJobsParams{
		Before: filter.Before, Claim: filter.Claim, Unfinished: filter.Unfinished, FailedWithin: filter.FailedWithin.Seconds(), MaxRows: filter.Limit,
	})
	if err != nil {
		return nil, fmt.Errorf("list the jobs: %w", err)
	}
	list := make([]Job, len(rows))
	for i, row := range rows {
		if list[i], err = r.jobWithLiveProgress(ctx, queries.GetJobRow(row)); err != nil {
			return nil, err
		}
		progress := &list[i].Progress
		progress.Tables, progress.Steps, progress.Timeline = nil, nil, nil
	}
	return list, nil
}

// jobWithLiveProgress builds a job from its row, and adds the progress that is not saved yet or what a queued job waits for.
func (r *Runner) jobWithLiveProgress(ctx context.Context, row queries.GetJobRow) (Job, error) {
	job, err := jobFromRow(row)
	if err != nil || job.State.Ended() {
		return job, err
	}
	if run := r.ownedRun(job.ID); run != nil {
		_, job.Phase, job.Progress = run.status()
		job.Placements = job.Progress.Tally
	}
	if job.State == Paused {
		job.Progress.Activity = "Paused until you resume it."
	}
	if job.State != Queued {
		return job, nil
	}
	ahead, err := r.cluster.Queries.ListJobsAhead(ctx, job.ID)
	if len(ahead) > 0 {
		job.Progress.Activity = fmt.Sprintf("Waiting for job %d (%s), which needs the same tables or objects.", ahead[0].ID, ahead[0].Title)
	}
	return job, err
}

// Await returns the job once it has ended or waits for the operator, or as it is after the timeout.
func (r *Runner) Await(ctx context.Context, id int64, timeout time.Duration) (Job, error) {
	deadline := time.NewTimer(timeout)
	defer deadline.Stop()
	for {
		next := r.Changes.Next()
		// A job that is working in this console signals many changes that cannot end the wait, so its row is not read.
		if run := r.ownedRun(id); run == nil || !run.isWorking() {
			job, err := r.Get(ctx, id)
			if err != nil || job.State.Ended() || job.State == Waiting {
				return job, err
			}
			if err := cluster.Sleep(ctx, 2*time.Millisecond); err != nil {
				return Job{}, err
			}
		}
		select {
		case <-ctx.Done():
			return Job{}, context.Cause(ctx)
		case <-deadline.C:
			return r.Get(ctx, id)
		case <-next:
		}
	}
}

func (r *Run) isWorking() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.waiting
}

// CheckpointOf returns what any job has last saved.
func CheckpointOf[T any](ctx context.Context, r *Runner, id int64) (checkpoint T, err error) {
	saved, err := r.cluster.Queries.GetJobCheckpoint(ctx, id)
	if err == nil {
		err = json.Unmarshal(saved, &checkpoint)
	}
	if err != nil {
		return checkpoint, fmt.Errorf("read the checkpoint of job %d: %w", id, err)
	}
	return checkpoint, nil
}
