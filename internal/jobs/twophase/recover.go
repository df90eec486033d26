package twophase

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

// nodeTimeout keeps one silent node from holding up the recovery of the others.
const nodeTimeout = 3 * time.Second

// Decision is what must become of a prepared transaction.
type Decision string

// The decisions. An undecided attempt is still alive.
const (
	Undecided  Decision = "undecided"
	Committed  Decision = "commit"
	RolledBack Decision = "roll back"
)

// InDoubt is a prepared transaction that recovery found.
type InDoubt struct {
	Node     cluster.Node
	GID      string
	Decision Decision
	// Settled says that the decision has been carried out.
	Settled bool
}

// Report is the result of one pass of recovery.
type Report struct {
	Found []InDoubt
	// Unreached holds the error of each node that could not be dealt with.
	Unreached map[topology.NodeID]error
	// Pending holds the nodes that have yet to confirm a recorded commit.
	Pending []topology.NodeID
}

// Recover settles this cluster's prepared transactions whose attempt is dead.
// It needs no job ownership, and any number may run at once.
func Recover(ctx context.Context, c *cluster.Cluster) (Report, error) {
	return recoverPrefix(ctx, c, c.JobPrefix())
}

func recoverPrefix(ctx context.Context, c *cluster.Cluster, prefix string) (Report, error) {
	// Records are read before the nodes: every lane of a recorded attempt has
	// prepared by then, so a lane that is not listed below has committed.
	records, err := c.Queries.ListCommitRecords(ctx)
	if err != nil {
		return Report{}, c.Coordinator().Wrap(err)
	}
	nodes, err := c.AllNodes(ctx)
	if err != nil {
		return Report{}, err
	}

	report := Report{Unreached: map[topology.NodeID]error{}}
	var mu sync.Mutex
	visit := func(node cluster.Node) {
		found, err := recoverNode(ctx, c, node, prefix)
		mu.Lock()
		defer mu.Unlock()
		report.Found = append(report.Found, found...)
		if err != nil {
			report.Unreached[node.ID] = node.Wrap(err)
		}
	}
	// Workers first, for the same reason that routers commit last.
	var visits sync.WaitGroup
	for _, node := range nodes.Workers() {
		visits.Go(func() { visit(node) })
	}
	visits.Wait()
	visit(c.Coordinator())

	for _, record := range records {
		if !strings.HasPrefix(record.Attempt, prefix) {
			continue
		}
		if pending := report.unconfirmed(record); len(pending) > 0 {
			report.Pending = append(report.Pending, pending...)
		} else if err := c.Queries.DeleteCommitRecord(ctx, record.Attempt); err != nil {
			return report, c.Coordinator().Wrap(err)
		}
	}
	return report, nil
}

func (r Report) unconfirmed(record queries.ShardhelmCommitRecord) []topology.NodeID {
	var pending []topology.NodeID
	for _, number := range record.NodeIds {
		id := topology.NodeID(number)
		if r.Unreached[id] != nil || slices.ContainsFunc(r.Found, func(d InDoubt) bool {
			return d.Node.ID == id && !d.Settled && attemptOf(d.GID) == record.Attempt
		}) {
			pending = append(pending, id)
		}
	}
	return pending
}

func recoverNode(ctx context.Context, c *cluster.Cluster, node cluster.Node, prefix string) ([]InDoubt, error) {
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	pool, err := c.ControlPool(ctx, node)
	if err != nil {
		return nil, err
	}
	gids, err := queries.New(pool).ListPreparedTransactions(ctx, prefix)
	if err != nil {
		return nil, err
	}
	var found []InDoubt
	var failures error
	for _, gid := range gids {
		doubt := InDoubt{Node: node, GID: gid}
		doubt.Decision, err = readDecision(ctx, c, attemptOf(gid))
		if err == nil && doubt.Decision != Undecided {
			verb := "ROLLBACK"
			if doubt.Decision == Committed {
				verb = "COMMIT"
			}
			err = conclude(ctx, pool, verb, gid)
			doubt.Settled = err == nil
		}
		found, failures = append(found, doubt), errors.Join(failures, err)
	}
	return found, failures
}

func readDecision(ctx context.Context, c *cluster.Cluster, attempt string) (Decision, error) {
	decision := Undecided
	err := c.Transact(ctx, func(tx pgx.Tx) error {
		q := queries.New(tx)
		if dead, err := q.TryShareUntilCommit(ctx, attempt); err != nil || !dead {
			return err
		}
		// Only now, and in a statement of its own: a snapshot from before the lock
		// could miss a record that was committed just in between.
		recorded, err := q.HasCommitRecord(ctx, attempt)
		if decision = RolledBack; recorded {
			decision = Committed
		}
		return err
	})
	if err != nil {
		return Undecided, c.Coordinator().Wrap(err)
	}
	return decision, nil
}

// attemptOf drops the lane from a prepared transaction's name.
func attemptOf(gid string) string { return gid[:strings.LastIndex(gid, ":")] }
