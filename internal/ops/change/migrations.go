package change

import (
	"context"
	"fmt"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Migration is a file that has been applied.
type Migration struct {
	Name string `json:"name"`
	// Checksum is script.Checksum of its text.
	Checksum  string    `json:"checksum"`
	JobID     int64     `json:"job"`
	AppliedAt time.Time `json:"applied_at"`
}

// History is the answer to a request for the applied files.
type History struct {
	Migrations []Migration `json:"migrations"`
}

// Migrations lists the recorded files, oldest first.
func (s *Service) Migrations(ctx context.Context) ([]Migration, error) {
	rows, err := s.cluster.Queries.ListAppliedFiles(ctx)
	migrations := make([]Migration, len(rows))
	for i, row := range rows {
		migrations[i] = Migration(row)
	}
	return migrations, s.cluster.Coordinator().Wrap(err)
}

func fileClaim(name string) string { return "file " + name }

func refuseApplied(ctx context.Context, q *queries.Queries, sp spec) error {
	if !sp.Record {
		return nil
	}
	applied, err := q.GetAppliedFile(ctx, sp.Name)
	switch {
	case pgerr.IsNoRows(err):
		return nil
	case err != nil:
		return fmt.Errorf("look up the applied file %s: %w", sp.Name, err)
	case applied.Checksum == sp.Checksum:
		return verdict.Problemf("already_applied", "Job %d has already applied %s.", applied.JobID, sp.Name).Err()
	}
	return verdict.Problemf("file_changed",
		"%s has changed since job %d applied it. Restore it, and put the change in a new file.", sp.Name, applied.JobID).Err()
}

// resumeStopped resumes the job that committed a part of a recorded file, and returns its number, or 0.
func (s *Service) resumeStopped(ctx context.Context, sp spec, by string) (int64, error) {
	if !sp.Record {
		return 0, nil
	}
	id, err := s.cluster.Queries.FindStoppedFile(ctx, queries.FindStoppedFileParams{Claim: fileClaim(sp.Name), Checksum: sp.Checksum})
	if pgerr.IsNoRows(err) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("look for a stopped job of %s: %w", sp.Name, err)
	}
	return id, s.runner.Request(ctx, id, jobs.Resume, by)
}
