package status

import (
	"context"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/observe/monitor"
)

// Locks is who blocks whom across all nodes.
type Locks struct {
	// Blockers holds the root of each tree, deadlocks first.
	Blockers []*Session `json:"blockers"`
	// Waiting counts the sessions that wait, by the node on which they do.
	Waiting map[string]int `json:"waiting"`
	// Unsampled names the nodes whose waits are not known.
	Unsampled []string `json:"unsampled"`
}

// Process names a session. PID 0 stands for the node's prepared transactions.
type Process struct {
	Node string `json:"node"`
	PID  int32  `json:"pid"`
}

// Session is a client's session, together with those that its links have opened on other nodes.
type Session struct {
	Process
	Role        string `json:"role"`
	Application string `json:"application"`
	State       string `json:"state"`
	Query       string `json:"query"`
	// Seconds is the age of its transaction.
	Seconds float64 `json:"seconds"`
	// Began identifies its transaction by when that began, in microseconds since 1970. It is 0 if that is not known.
	Began int64 `json:"began,omitempty"`
	// Hidden says that the console's role may not see its state, query and age.
	Hidden bool `json:"hidden"`
	// Job is the job that it works for, if any.
	Job   int64  `json:"job,omitempty"`
	Waits []Wait `json:"waits,omitempty"`
	// HoldsUp lists the jobs that it keeps from their locks, also while those pause between two attempts.
	HoldsUp []int64 `json:"holds_up,omitempty"`
	// Deadlock says that the session is in a cycle of waits that spans nodes, so that no single server can detect it.
	Deadlock bool `json:"deadlock"`
	// Blocked holds the sessions that wait for this one. One with several blockers is under the one nearest to a root.
	Blocked []*Session `json:"blocked,omitempty"`
}

// Wait is a lock that a session wants. Its process is the session's own, or a link's.
type Wait struct {
	Process
	// Type is PostgreSQL's locktype.
	Type     string    `json:"type"`
	Mode     string    `json:"mode"`
	Relation string    `json:"relation"`
	Seconds  float64   `json:"seconds"`
	For      []Process `json:"for"`
}

// Locks combines the nodes' latest samples of sessions into trees of who blocks whom.
func (s *Reader) Locks(ctx context.Context) (Locks, error) {
	unfinished, err := s.runner.List(ctx, jobs.Filter{Unfinished: true, Limit: unfinishedJobs})
	if err != nil {
		return Locks{}, err
	}
	return s.locks(ctx, unfinished)
}

func (s *Reader) locks(ctx context.Context, unfinished []jobs.Job) (Locks, error) {
	nodes, err := s.cluster.Nodes(ctx)
	if err != nil {
		return Locks{}, err
	}
	locks := Locks{Waiting: map[string]int{}, Unsampled: []string{}}
	graph := newWaitGraph(s.cluster.JobPrefix())
	for _, node := range nodes {
		rows, sampled := s.samples.Sessions(node.ID)
		if !sampled {
			locks.Unsampled = append(locks.Unsampled, node.Name)
		}
		for _, row := range rows {
			if graph.add(node.Name, row); monitor.IsBlocked(row) {
				locks.Waiting[node.Name]++
			}
		}
	}
	for _, job := range unfinished {
		for _, wait := range job.Progress.Waits {
			graph.addJobWait(job.ID, wait)
		}
	}
	locks.Blockers = graph.trees()
	return locks, nil
}

// jobIDIn returns the job ID that follows the prefix in a name, or 0 if there is none.
func jobIDIn(name, prefix string) int64 {
	rest, ours := strings.CutPrefix(name, prefix)
	if end := strings.IndexAny(rest, ":_"); ours && end > 0 {
		if id, err := strconv.ParseInt(rest[:end], 10, 64); err == nil {
			return id
		}
	}
	return 0
}
