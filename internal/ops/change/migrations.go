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

const codeAlreadyApplied = "already_applied"

func fileClaim(name string) string { return "file " + name }

func refuseApplied(ctx context.Context, q *queries.Queries, f file) error {
	applied, err := q.GetAppliedFile(ctx, f.Name)
	switch {
	case pgerr.IsNoRows(err):
		return nil
	case err != nil:
		return fmt.Errorf("look up the applied file %s: %w", f.Name, err)
	case applied.Checksum == f.Checksum:
		return verdict.Problemf(codeAlreadyApplied, "Job %d has already applied %s.", applied.JobID, f.Name).Err()
	}
	return verdict.Problemf("file_changed",
		"%s has changed since job %d applied it. Restore it, and put the change in a new file.", f.Name, applied.JobID).Err()
}

// findStopped returns the job that committed a part of a recorded file, or 0.
func (s *Service) findStopped(ctx context.Context, f file) (int64, error) {
	id, err := s.cluster.Queries.FindStoppedFile(ctx, queries.FindStoppedFileParams{Claim: fileClaim(f.Name), Checksum: f.Checksum})
	if err != nil && !pgerr.IsNoRows(err) {
		return 0, fmt.Errorf("look for a stopped job of %s: %w", f.Name, err)
	}
	return id, nil
}

// resumeStopped resumes the job that findStopped finds, and returns its number, or 0.
func (s *Service) resumeStopped(ctx context.Context, f file, by string) (int64, error) {
	id, err := s.findStopped(ctx, f)
	if err != nil || id == 0 {
		return 0, err
	}
	return id, s.runner.Request(ctx, id, jobs.Resume, by)
}
