package handlers

import (
	"fmt"
	"net/http"
	"time"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/views"
)

// readTransferOptions reads the fields that every transfer takes.
func readTransferOptions(f *form) transfer.Options {
	const megabyte, most = 1 << 20, 1 << 30
	return transfer.Options{
		Verify: f.onOff("verify", true), Manual: f.choice("cutover", "auto", "manual") == "manual",
		Limits: mover.Limits{
			RowsPerSecond: int64(f.integer("rate_limit", 0, 0, most)),
			WALBytes:      int64(f.integer("max_wal_mb", mover.DefaultWALBytes/megabyte, 1, most)) * megabyte,
		},
		Locks: lockwait.Policy{
			Timeout:  f.duration("lock_timeout", cutover.DefaultLocks.Timeout, time.Millisecond, 10*time.Second),
			RetryFor: f.duration("retry_for", cutover.DefaultLocks.RetryFor, 0, 24*time.Hour),
		},
	}
}

func requester(r *http.Request, f *form) transfer.Requester {
	return transfer.Requester{By: actor(r), Accept: f.list("accept")}
}

// tables reads each value of a field as a table's name.
func (f *form) tables(field string) []sqltext.Name {
	var names []sqltext.Name
	for _, text := range f.list(field) {
		names = append(names, f.tableName(field, text))
	}
	return names
}

// tableName reads one value of a field as a table's name.
func (f *form) tableName(field, text string) sqltext.Name {
	name, err := sqltext.ParseName(text)
	if err != nil {
		f.reject(field, "Cannot read the table's name: %s.", err)
	}
	return name
}

// DropOld answers when the old table is gone, or with the job if that has to wait.
func (c *Console) DropOld(w http.ResponseWriter, r *http.Request) error {
	name, err := sqltext.ParseName(pathValue(r, "name"))
	if err != nil {
		return fmt.Errorf("%w: %w", err, verdict.ErrNotFound)
	}
	id, err := c.Distribute.DropOld(r.Context(), name, actor(r))
	if err != nil {
		return err
	}
	job, err := c.Runner.Await(r.Context(), id, 10*time.Second)
	switch {
	case err != nil:
		return err
	case job.State == jobs.Succeeded:
		return done(w, r, jobRef{ID: id}, views.TablePath(name))
	case job.State == jobs.Failed:
		return verdict.Problemf("job_failed", "%s. Nothing was changed.", job.Error).Err()
	}
	return started(w, r, id)
}
