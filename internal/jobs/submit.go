package jobs

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Submission is a request for a job.
type Submission[T any] struct {
	Kind, Title string
	By          Requester
	Spec        T
	// SQL is the job's SQL, as pages may show it, if it is known beforehand.
	SQL string
	// The job starts once it can have all its claims.
	Exclusive, Shared []string
	// If Sole is set, the job is refused rather than queued while another job of its kind has one of its exclusive claims.
	Sole bool
	// Record, if set, runs in the transaction that queues the job, and may complete the spec.
	Record func(pgx.Tx, *T) error
}

// Submit queues a job and returns its number. For a saved plan that has a job already, it returns that job's.
func Submit[T any](ctx context.Context, r *Runner, s Submission[T]) (id int64, err error) {
	err = r.cluster.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if err := q.LockUntilCommit(ctx, queueLock); err != nil {
			return err
		}
		if s.By.Plan != 0 {
			if id, err = q.LockPlan(ctx, s.By.Plan); pgerr.IsNoRows(err) {
				return fmt.Errorf("plan %d: %w", s.By.Plan, verdict.ErrNotFound)
			} else if err != nil || id != 0 {
				return err
			}
		}
		if s.Sole {
			if err := RefuseConflicting(ctx, q, s.Kind, s.Exclusive); err != nil {
				return err
			}
		}
		if id, err = s.insert(ctx, tx); err != nil {
			return err
		}
		return q.AnnounceJobs(ctx)
	})
	return id, err
}

func (s Submission[T]) insert(ctx context.Context, tx pgx.Tx) (int64, error) {
	if s.Record != nil {
		if err := s.Record(tx, &s.Spec); err != nil {
			return 0, err
		}
	}
	spec, err := json.Marshal(s.Spec)
	if err != nil {
		return 0, err
	}
	q := queries.New(tx)
	id, err := q.InsertJob(ctx, queries.InsertJobParams{
		Kind: s.Kind, Title: s.Title, CreatedBy: s.By.Name, Spec: spec,
		ExclusiveClaims: append([]string{}, s.Exclusive...), SharedClaims: append([]string{}, s.Shared...),
	})
	if err == nil && s.SQL != "" {
		err = q.InsertJobSQL(ctx, queries.InsertJobSQLParams{JobID: id, SQL: s.SQL})
	}
	if err == nil && s.By.Plan != 0 {
		err = q.SetPlanJob(ctx, queries.SetPlanJobParams{ID: s.By.Plan, JobID: id})
	}
	if err != nil {
		return 0, fmt.Errorf("queue the job: %w", err)
	}
	return id, nil
}

// RefuseConflicting returns a refusal if an unfinished job of the kind has one of the claims.
func RefuseConflicting(ctx context.Context, q *queries.Queries, kind string, claims []string) error {
	conflicting, err := q.FindConflictingJobs(ctx, queries.FindConflictingJobsParams{Kind: kind, Claims: claims})
	if err != nil || len(conflicting) == 0 {
		return err
	}
	return verdict.Problemf("job_in_progress", "Job %d, another %s, is already working on this. Wait for it or cancel it.", conflicting[0], kind).Err()
}
