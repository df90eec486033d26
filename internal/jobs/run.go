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
	"github.com/shardhelm/shardhelm/queries"
)

// Why a job's context ends.
var (
	ErrCanceled = errors.New("canceled by the operator")
	ErrDisowned = errors.New("this console no longer owns the job")
)

// Run is one owner's hold on one job.
type Run struct {
	ID, Epoch int64
	// ServerStart is when the coordinator that this owner took the job on was started. No other server accepts its writes.
	ServerStart time.Time
	Cluster     *cluster.Cluster
	// Nodes is every node as of when the job was opened, workers being added included.
	Nodes cluster.Nodes
	Log   *slog.Logger

	runner *Runner
	spec   []byte
	// owned ends with this console's ownership; wanted also when the operator cancels.
	owned, wanted       context.Context
	disown, cancel      context.CancelCauseFunc
	attempts            atomic.Int64
	openings            int64    // how often this owner has opened the job's work
	formerSessionsEnded sync.Map // nodes on which the sessions of earlier openings have been ended
	// ended is the job's row as this owner has left it.
	ended atomic.Pointer[queries.GetJobRow]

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
	// Once sent, the write is seen through: memory and metadata must not part ways.
	err = r.checked(r.Cluster.Queries.SaveJobCheckpoint(context.WithoutCancel(ctx),
		queries.SaveJobCheckpointParams{ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart, Checkpoint: encoded}))
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkpoint = encoded
	return nil
}

// checked turns the outcome of a write that names our epoch into an error.
func (r *Run) checked(rows int64, err error) error {
	if err != nil {
		return r.Cluster.Coordinator().Wrap(err)
	}
	if rows == 0 {
		return r.lose()
	}
	return nil
}

// lose stops all work on a job that has turned out to have another owner.
func (r *Run) lose() error {
	r.disown(ErrDisowned)
	return ErrDisowned
}

// Owned returns a context that the operator's cancel does not end, for work
// that must be seen through. It ends when the console stops or loses the job.
func (r *Run) Owned() context.Context { return r.owned }

// Abort makes the job fail, from whatever it is doing or waiting for, unless it has passed its point of no return.
func (r *Run) Abort(reason error) { r.cancel(reason) }

// NextAttempt returns a name that no other attempt of this job has.
func (r *Run) NextAttempt() string { return fmt.Sprintf("%d.%d", r.Epoch, r.attempts.Add(1)) }

// Prefix starts the name of each of the job's sessions and prepared transactions.
func (r *Run) Prefix() string { return fmt.Sprintf("%s%d:", r.Cluster.JobPrefix(), r.ID) }

// ReleaseClaim gives up a shared claim before the job ends.
func (r *Run) ReleaseClaim(ctx context.Context, claim string) error {
	err := r.checked(r.Cluster.Queries.ReleaseSharedClaim(ctx, queries.ReleaseSharedClaimParams{ID: r.ID, Epoch: r.Epoch, ServerStart: r.ServerStart, Claim: claim}))
	if err != nil {
		return err
	}
	return r.Cluster.Queries.AnnounceJobs(ctx)
}

// Reserve takes from a budget, and says so if it has to wait.
func (r *Run) Reserve(ctx context.Context, budget *budget.Budget, demands map[topology.NodeID]budget.Demand) (topology.Counts, func(), error) {
	return budget.Reserve(ctx, demands, func() {
		r.SetActivity("Waiting for other jobs to free connections or prepared transactions.")
	})
}
