package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/budget"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// The causes with which a job's context ends.
var (
	ErrCanceled = errors.New("canceled by the operator")
	ErrDisowned = errors.New("this console no longer owns the job")
)

// Run is the state of one job in the console that owns it.
type Run struct {
	ID, Epoch int64
	// ServerStart is the start time of the coordinator's server when this owner took the job. A restarted or promoted server
	// has another, and so refuses this owner's writes.
	ServerStart time.Time
	Cluster     *cluster.Cluster
	// Nodes is every node as of when the job was opened, workers being added included.
	Nodes cluster.Nodes
	Log   *slog.Logger

	runner *Runner
	spec   []byte
	// owned ends when this console stops owning the job. cancelable also ends when the operator cancels the job.
	owned, cancelable   context.Context
	disown, cancel      context.CancelCauseFunc
	attempts            atomic.Int64
	openings            int64    // how often this owner has opened the job's work
	formerSessionsEnded sync.Map // nodes on which the sessions of earlier openings have been ended

	// planned says that the job runs a saved plan, whose effects are in shown. Both are known once shownRead is set.
	planned, shownRead bool
	shown              verdict.Digests

	requested Signal
	saveMu    sync.Mutex // keeps an older status from being saved after a newer one

	mu         sync.Mutex
	checkpoint []byte
	phase      string
	progress   Progress
	dirty      bool
	pause      bool // requested by the operator
	cutover    bool // requested by the operator
	waiting    bool // for the operator's cutover
	final      bool // past the point of no return, or cleaning up
	abandoned  []topology.NodeID
}

// Spec returns what the job was submitted with.
func Spec[T any](r *Run) (T, error) {
	var spec T
	err := json.Unmarshal(r.spec, &spec)
	return spec, err
}

// Checkpoint returns what the job last saved, or the zero value.
func Checkpoint[T any](r *Run) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var checkpoint T
	err := json.Unmarshal(r.checkpoint, &checkpoint)
	return checkpoint, err
}

// Save durably records what a later owner must know.
func Save[T any](ctx context.Context, r *Run, checkpoint T) error {
	encoded, err := json.Marshal(checkpoint)
	if err != nil {
		return err
	}
	// The write is never canceled, or the checkpoint in memory could differ from the stored one.
	err = r.checkOwnedWrite(r.Cluster.Queries.SaveJobCheckpoint(context.WithoutCancel(ctx),
		queries.SaveJobCheckpointParams{ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart, Checkpoint: encoded}))
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkpoint = encoded
	return nil
}

// checkOwnedWrite takes the result of a write that requires this owner's epoch. If it changed no row, the job has a new owner.
func (r *Run) checkOwnedWrite(rows int64, err error) error {
	if err != nil {
		return r.Cluster.Coordinator().Wrap(err)
	}
	if rows == 0 {
		return r.markDisowned()
	}
	return nil
}

// markDisowned stops all work on a job that has turned out to have another owner.
func (r *Run) markDisowned() error {
	r.disown(ErrDisowned)
	return ErrDisowned
}

// Owned returns a context for work that must finish even if the operator cancels the job. It ends when the console stops or
// loses the job.
func (r *Run) Owned() context.Context { return r.owned }

// Abort makes the job fail, from whatever it is doing or waiting for, unless it has passed its point of no return.
func (r *Run) Abort(reason error) { r.cancel(reason) }

// NextAttempt returns a name that no other attempt of this job has.
func (r *Run) NextAttempt() string { return fmt.Sprintf("%d.%d", r.Epoch, r.attempts.Add(1)) }

// Prefix starts the name of each of the job's sessions and prepared transactions.
func (r *Run) Prefix() string { return fmt.Sprintf("%s%d:", r.Cluster.JobPrefix(), r.ID) }

// ReleaseClaim gives up a shared claim before the job ends.
func (r *Run) ReleaseClaim(ctx context.Context, claim string) error {
	err := r.checkOwnedWrite(r.Cluster.Queries.ReleaseSharedClaim(ctx, queries.ReleaseSharedClaimParams{ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart, Claim: claim}))
	if err != nil {
		return err
	}
	return r.Cluster.Queries.AnnounceJobs(ctx)
}

// Reserve reserves from a budget, and shows it in the job's activity if it has to wait.
func (r *Run) Reserve(ctx context.Context, budget *budget.Budget, demands map[topology.NodeID]budget.Demand) (topology.Counts, func(), error) {
	return budget.Reserve(ctx, demands, func() {
		r.SetActivity("Waiting for other jobs to free connections or prepared transactions.")
	})
}
