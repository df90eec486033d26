package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

const (
	pollInterval = 250 * time.Millisecond
	// absenceLimit lets a console restart while its job is being followed.
	absenceLimit = time.Minute
)

// Follow shows a job until it has ended or waits for the operator, and returns it then.
func (c *Client) Follow(ctx context.Context, id int64, show func(jobs.Job)) (jobs.Job, error) {
	var answered time.Time
	for {
		job, err := Get[jobs.Job](ctx, c, fmt.Sprintf("/jobs/%d?wait=%s", id, pollInterval))
		if err == nil {
			answered = time.Now()
			if show(job); job.State.Ended() || job.State == jobs.Waiting {
				return job, nil
			}
			continue
		}
		if failure, ok := errors.AsType[*Error](err); ok && failure.Status < http.StatusInternalServerError {
			return job, err
		}
		if time.Since(answered) > absenceLimit || cluster.Sleep(ctx, pollInterval) != nil {
			return job, err
		}
	}
}
