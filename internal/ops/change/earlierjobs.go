package change

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/queries"
)

// RecordEarlierJobs gives the jobs of format version 1 their whole SQL, and masks the passwords that they show. A migration cannot
// do that, since masking is written in Go.
func (s *Service) RecordEarlierJobs(ctx context.Context) error {
	for after := int64(0); ; {
		err := s.cluster.Transact(ctx, func(tx pgx.Tx) error {
			q := queries.New(tx)
			// Another console may be starting too.
			if err := q.LockUntilCommit(ctx, "earlier jobs"); err != nil {
				return err
			}
			row, err := q.NextJobWithoutSQL(ctx, queries.NextJobWithoutSQLParams{Kind: Kind, After: after})
			if err != nil {
				return err
			}
			after = row.ID
			return recordEarlierJob(ctx, q, row)
		})
		if pgerr.IsNoRows(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("record the SQL of earlier jobs: %w", err)
		}
	}
}

func recordEarlierJob(ctx context.Context, q *queries.Queries, row queries.NextJobWithoutSQLRow) error {
	var sp spec
	var progress jobs.Progress
	if err := errors.Join(json.Unmarshal(row.Spec, &sp), json.Unmarshal(row.Progress, &progress)); err != nil {
		return fmt.Errorf("job %d: %w", row.ID, err)
	}
	for i, st := range progress.Steps {
		progress.Steps[i].SQL = script.MaskPasswords(st.SQL)
	}
	masked, err := json.Marshal(progress)
	if err != nil {
		return err
	}
	err = q.SetJobTexts(ctx, queries.SetJobTextsParams{ID: row.ID, Title: script.MaskPasswords(row.Title), Error: script.MaskPasswords(row.Error), Progress: masked})
	if err != nil {
		return err
	}
	return q.InsertJobSQL(ctx, queries.InsertJobSQLParams{JobID: row.ID, SQL: files{{storedFile: sp.storedFile}}.shownSQL()})
}
