package twophase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/queries"
)

// nodeTimeout keeps one unresponsive node from delaying the recovery of the others.
const nodeTimeout = 3 * time.Second

// Decision is what must become of a prepared transaction.
type Decision string

// The decisions. Undecided means that a console is still working on the attempt.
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
	// Unreached holds the error of each node on which recovery failed.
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
		return Report{}, c.Coordinator().Wrap(fmt.Errorf("list the commit records: %w", err))
	}
	nodes, err := c.AllNodes(ctx)
	if err != nil {
		return Report{}, err
	}

	report := Report{Unreached: map[topology.NodeID]error{}}
	var mu sync.Mutex
	recoverOne := func(node cluster.Node) {
		found, err := recoverNode(ctx, c, node, prefix)
		mu.Lock()
		defer mu.Unlock()
		report.Found = append(report.Found, found...)
		if err != nil {
			report.Unreached[node.ID] = node.Wrap(err)
		}
	}
	// Workers are recovered first, so that no router lets a query through to a shard whose change is still only prepared.
	var workers sync.WaitGroup
	for _, node := range nodes.Workers() {
		workers.Go(func() { recoverOne(node) })
	}
	workers.Wait()
	recoverOne(c.Coordinator())

	for _, record := range records {
		if !strings.HasPrefix(record.Attempt, prefix) {
			continue
		}
		if pending := report.unconfirmed(record); len(pending) > 0 {
			report.Pending = append(report.Pending, pending...)
		} else if err := c.Queries.DeleteCommitRecord(ctx, record.Attempt); err != nil {
			return report, c.Coordinator().Wrap(fmt.Errorf("delete a commit record: %w", err))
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
		inDoubt := InDoubt{Node: node, GID: gid}
		inDoubt.Decision, err = readDecision(ctx, c, attemptOf(gid))
		if err == nil && inDoubt.Decision != Undecided {
			verb := "ROLLBACK"
			if inDoubt.Decision == Committed {
				verb = "COMMIT"
			}
			err = endPrepared(ctx, pool, verb, gid)
			inDoubt.Settled = err == nil
		}
		found, failures = append(found, inDoubt), errors.Join(failures, err)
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
		// The record must be read after taking the lock, in a statement of its own. A snapshot from before the lock could miss
		// a record that was committed in between.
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

// attemptOf returns the attempt's name, which is a prepared transaction's name without the lane number at its end.
func attemptOf(gid string) string { return gid[:strings.LastIndex(gid, ":")] }
