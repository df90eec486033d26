// Package migration runs a client's DDL as a schema change: it queues the job, which a console runs, and tells the client what a
// server would have.
package migration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/ops/change"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

const (
	// A job's row is read again after a tenth of the time that it has taken, within these bounds.
	shortestPause = 5 * time.Millisecond
	longestPause  = 200 * time.Millisecond
	// consoleTakes is how long a job that nothing is ahead of may stay queued before its client is told.
	consoleTakes = 2 * time.Second
)

// Service queues and follows the jobs of one gateway's clients.
type Service struct {
	roles   []string
	changes *change.Service
	// runner never runs. It only reads and writes the jobs' rows.
	runner *jobs.Runner
}

// New returns a service for the clients that have one of some roles.
func New(c *cluster.Cluster, roles []string, log *slog.Logger) *Service {
	runner := jobs.NewRunner(c, log)
	return &Service{roles: roles, changes: change.New(c, runner), runner: runner}
}

// Admits reports whether a role is a migration role.
func (s *Service) Admits(role string) bool { return slices.Contains(s.roles, role) }

// Request is one query string of a client.
type Request struct {
	Query string
	// By is the migration role under which the job is recorded.
	By     string
	Client change.Client
	Accept []string
	// LockTimeout, unless it is 0, bounds how long the job tries for its locks.
	LockTimeout time.Duration
}

func (r Request) change() change.Request {
	locks := lockwait.Default
	if r.LockTimeout > 0 {
		locks = lockwait.Policy{Timeout: min(locks.Timeout, r.LockTimeout), RetryFor: r.LockTimeout}
	}
	return change.Request{Scripts: []change.Source{{Content: []byte(r.Query)}}, Client: &r.Client, Locks: locks, Lanes: change.DefaultLanes}
}

// Check returns the error with which the request would be refused now.
func (s *Service) Check(ctx context.Context, r Request) *wire.Error {
	plan, err := s.changes.Plan(ctx, r.change())
	return r.refusal(ctx, cmp.Or(err, plan.Permit(r.Accept)))
}

// CheckJoin returns the error for a request that does not accept that a table joins a family.
func (r Request) CheckJoin(ctx context.Context) *wire.Error {
	return r.refusal(ctx, verdict.Verdict{Hazards: []verdict.Hazard{{Code: change.HazardJoinsFamily, Message: fmt.Sprintf(
		"A local table gets a foreign key to a distributed one, and so becomes distributed. Its keys may then have the hazards %s and %s.",
		change.HazardWidenedKey, change.HazardLostUniqueness)}}}.Permit(r.Accept))
}

// Waiter is the client's session while its job runs.
type Waiter interface {
	Notice(message, detail string)
	// Pause waits for some time. It returns an error if the client has gone.
	Pause(time.Duration) error
}

// Outcome is what a job that has succeeded has done.
type Outcome struct {
	Job int64
	// Joined says that it has made a distributed table.
	Joined  bool
	Results []change.Result
	// Settings holds the query string's statements whose settings outlast it, if only to the end of the transaction block.
	Settings []Setting
	// Commits says that the query string ends the client's transaction block.
	Commits bool
}

// Setting is a SET or a RESET.
type Setting struct {
	SQL   string
	Local bool
}

// Run queues a request's job and waits for its end. When ctx ends it cancels the job, whose clean-up it awaits until lasting ends.
// The error is a *wire.Error, unless it is the waiter's.
func (s *Service) Run(ctx, lasting context.Context, r Request, w Waiter) (Outcome, error) {
	if err := context.Cause(ctx); err != nil {
		return Outcome{}, err
	}
	// Were this interrupted, a job might be queued that nobody knows of.
	id, hazards, err := s.changes.StartWithHazards(lasting, r.change(), jobs.Requester{Name: r.By, Accept: r.Accept})
	if err != nil {
		return Outcome{}, r.refusal(lasting, err)
	}
	w.Notice(fmt.Sprintf("this runs on the workers too, as job %d of the Shardhelm console", id), describeHazards(hazards))
	job, err := s.await(ctx, lasting, id, r.By, w)
	switch {
	case err != nil:
		return Outcome{}, err
	case job.State != jobs.Succeeded:
		return Outcome{}, failure(ctx, job)
	}
	results, err := s.changes.Results(lasting, id)
	if err != nil {
		return Outcome{}, lostSight(id, err)
	}
	outcome := Outcome{Job: id, Joined: slices.Contains(verdict.Codes(hazards), change.HazardJoinsFamily)}
	return outcome, outcome.read(r.Query, results)
}

func (o *Outcome) read(query string, results map[int]change.Result) error {
	parsed, err := script.ParseQuery([]byte(query))
	for i := range parsed.Len() {
		st := parsed.Statement(i)
		switch cmd := st.Command.(type) {
		case script.Commit:
			o.Commits = !cmd.Chain
			o.Settings = slices.DeleteFunc(o.Settings, func(s Setting) bool { return s.Local })
		case script.Setting:
			if cmd.Name != "transaction" {
				o.Settings = append(o.Settings, Setting{SQL: st.String(), Local: cmd.Local})
			}
		}
		o.Results = append(o.Results, cmp.Or(results[i], change.Result{Tag: st.Tag()}))
	}
	return err
}

func (s *Service) await(ctx, lasting context.Context, id int64, by string, w Waiter) (jobs.Job, error) {
	var told string
	var gone error
	for began, canceled := time.Now(), false; ; {
		if !canceled && (gone != nil || ctx.Err() != nil) {
			// A job that has committed refuses, and succeeds.
			err := s.runner.Request(lasting, id, jobs.Cancel, by)
			if _, refused := errors.AsType[*verdict.RefusedError](err); err != nil && !refused {
				return jobs.Job{}, lostSight(id, err)
			}
			canceled = true
		}
		job, err := s.runner.Get(lasting, id)
		switch {
		case gone != nil:
			return job, gone
		case err != nil:
			return job, lostSight(id, err)
		case job.State.Ended(), job.State == jobs.Queued && job.Stopping: // the latter can do nothing any more
			return job, nil
		}
		if waits := describeWait(job, time.Since(began)); waits != "" && waits != told {
			w.Notice(fmt.Sprintf("job %d: %s", id, waits), "")
			told = waits
		}
		gone = w.Pause(min(max(time.Since(began)/10, shortestPause), longestPause))
	}
}

func lostSight(id int64, err error) *wire.Error {
	return wire.Fatalf(pgerrcode.TransactionResolutionUnknown, "the gateway has lost sight of job %d: %s", id, pgerr.Describe(err)).
		WithHint("The job goes on. Its page in the Shardhelm console says how it ends.")
}
