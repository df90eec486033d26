package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

const (
	// scanInterval is how often a console looks for jobs whose owner is gone. It
	// is also the heartbeat of the session that holds the ownership locks.
	scanInterval = time.Second
	// ownerIdleLimit is how long a frozen console keeps its jobs.
	ownerIdleLimit = "10s"
	scanTimeout    = 20 * time.Second
	// queueLock is the advisory lock that serializes submitting and starting jobs across all consoles.
	queueLock = "job queue"
)

// Runner runs the jobs that this console owns, and reads and controls the jobs of all consoles.
type Runner struct {
	// Changes is raised whenever any job may have changed.
	Changes Signal

	cluster *cluster.Cluster
	log     *slog.Logger
	kinds   map[string]Kind

	mu   sync.Mutex
	runs map[int64]*Run
}

// NewRunner returns a runner with no kinds.
func NewRunner(c *cluster.Cluster, log *slog.Logger) *Runner {
	return &Runner{cluster: c, log: log, kinds: map[string]Kind{}, runs: map[int64]*Run{}}
}

// Register adds a kind of job. It must be called before Run.
func (r *Runner) Register(kind Kind) { r.kinds[kind.Name] = kind }

// Run takes and runs jobs until ctx ends, and leaves them resumable.
func (r *Runner) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if err := r.own(ctx); ctx.Err() == nil {
			r.log.Warn("lost the coordinator; jobs resume when it is back", "error", pgerr.Describe(err))
			_ = cluster.Sleep(ctx, retryPause)
		}
	}
}

// owner is one session on the coordinator, which holds the lock of each job that this console runs.
type owner struct {
	*Runner
	conn        *cluster.Conn
	running     sync.WaitGroup
	locked      map[int64]bool
	serverStart time.Time
}

// Listen makes a session hear of each job that is submitted, starts or ends.
const Listen = "LISTEN shardhelm_jobs"

func (r *Runner) own(ctx context.Context) error {
	conn, err := r.cluster.Coordinator().Connect(ctx, cluster.Session{Name: "shardhelm jobs"})
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	o := &owner{Runner: r, conn: conn, locked: map[int64]bool{}}
	ctx, disown := context.WithCancelCause(ctx)
	defer o.running.Wait()
	defer disown(ErrDisowned)

	if err := conn.Run(ctx, "SET idle_session_timeout = '"+ownerIdleLimit+"'", Listen); err != nil {
		return err
	}
	if o.serverStart, err = conn.Q.GetServerStart(ctx); err != nil {
		return err
	}
	for {
		if err := o.scan(ctx); err != nil {
			return err
		}
		r.Changes.Raise()
		if err := conn.AwaitNotification(ctx, scanInterval); err != nil {
			return err
		}
	}
}

func (o *owner) scan(jobsCtx context.Context) error {
	ctx, cancel := context.WithTimeout(jobsCtx, scanTimeout)
	defer cancel()
	for id := range o.locked {
		if o.ownedRun(id) == nil {
			if err := o.unlock(ctx, id); err != nil {
				return err
			}
		}
	}
	open, err := o.conn.Q.ListOpenJobs(ctx)
	if err != nil {
		return fmt.Errorf("list the unfinished jobs: %w", err)
	}
	for _, job := range open {
		if run := o.ownedRun(job.ID); run != nil {
			run.applyRequests(job.CancelRequested, job.PauseRequested, job.CutoverRequested)
			continue
		}
		if _, known := o.kinds[job.Kind]; !known || o.locked[job.ID] {
			continue
		}
		row, taken, err := o.take(ctx, job)
		if err != nil {
			return fmt.Errorf("take over a job: %w", err)
		}
		if taken {
			o.start(jobsCtx, row)
		}
	}
	return nil
}

// take makes this console the job's owner, if it has none and nothing is ahead of it.
func (o *owner) take(ctx context.Context, job queries.ListOpenJobsRow) (row queries.ShardhelmJob, taken bool, err error) {
	if free, err := o.conn.Q.TryLock(ctx, jobLock(job.ID)); err != nil || !free {
		return row, false, err
	}
	o.locked[job.ID] = true
	if err := o.conn.Run(ctx, "BEGIN", sqltext.AdvisoryLock(queueLock)); err != nil {
		return row, false, err
	}
	var ahead []queries.ListJobsAheadRow
	// A canceled job is let through, as it goes straight to its clean-up.
	if State(job.State) == Queued && !job.CancelRequested {
		if ahead, err = o.conn.Q.ListJobsAhead(ctx, job.ID); err != nil {
			return row, false, err
		}
	}
	if len(ahead) == 0 {
		if row, err = o.conn.Q.TakeJob(ctx, job.ID); err != nil && !pgerr.IsNoRows(err) {
			return row, false, err
		}
		taken = err == nil
	}
	if err := o.conn.Run(ctx, "COMMIT"); err != nil || taken {
		return row, err == nil, err
	}
	return row, false, o.unlock(ctx, job.ID)
}

func (o *owner) unlock(ctx context.Context, id int64) error {
	delete(o.locked, id)
	return o.conn.Q.Unlock(ctx, jobLock(id))
}

func (o *owner) start(ctx context.Context, row queries.ShardhelmJob) {
	run := &Run{
		ID: row.ID, Epoch: row.Epoch, ServerStart: o.serverStart, Cluster: o.cluster, Log: o.log.With("job", row.ID, "kind", row.Kind),
		runner: o.Runner, spec: row.Spec, checkpoint: row.Checkpoint, phase: row.Phase,
	}
	run.owned, run.disown = context.WithCancelCause(ctx)
	run.cancelable, run.cancel = context.WithCancelCause(run.owned)
	if err := json.Unmarshal(row.Progress, &run.progress); err != nil {
		run.Log.Warn("the job's progress is unreadable, and starts afresh", "error", err)
	}
	run.applyRequests(row.CancelRequested, row.PauseRequested, row.CutoverRequested)
	if row.Epoch > 1 {
		run.Note("Resumed")
	}
	o.mu.Lock()
	o.runs[row.ID] = run
	o.mu.Unlock()

	o.running.Go(func() {
		run.execute(o.kinds[row.Kind], ending{state: State(row.Ending), message: row.Error})
		run.disown(ErrDisowned)
		o.mu.Lock()
		delete(o.runs, row.ID)
		o.mu.Unlock()
		o.Changes.Raise()
		_ = o.cluster.Queries.AnnounceJobs(ctx) // the next scan comes anyway
	})
}

func (r *Runner) ownedRun(id int64) *Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs[id]
}

func jobLock(id int64) string { return fmt.Sprintf("job %d", id) }
