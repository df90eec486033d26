package twophase

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// nodeTimeout keeps one unresponsive node from delaying the recovery of the others.
const nodeTimeout = 3 * time.Second

// Decision is what must become of a prepared transaction.
type Decision string

// The decisions. Undecided means that a console or a gateway is still working on the attempt.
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

// Log logs what has been settled. It returns err, joined with the reasons why anything that was found has not been.
func (r Report) Log(log *slog.Logger, err error) error {
	for _, found := range r.Found {
		if found.Settled {
			log.Info("settled an in-doubt transaction", "node", found.Node, "gid", found.GID, "decision", found.Decision)
		} else {
			err = errors.Join(err, r.Unreached[found.Node.ID])
		}
	}
	return err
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

	var confirmed []string
	for _, record := range records {
		if !strings.HasPrefix(record.Attempt, prefix) {
			continue
		}
		if pending := report.unconfirmed(record); len(pending) > 0 {
			report.Pending = append(report.Pending, pending...)
		} else {
			confirmed = append(confirmed, record.Attempt)
		}
	}
	if len(confirmed) > 0 {
		if err := c.Queries.DeleteCommitRecords(ctx, confirmed); err != nil {
			return report, c.Coordinator().Wrap(fmt.Errorf("delete commit records: %w", err))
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
	prepared, err := queries.New(pool).ListPreparedTransactions(ctx, prefix)
	if err != nil {
		return nil, err
	}
	var found []InDoubt
	var failures error
	for _, row := range prepared {
		inDoubt, ofClient := InDoubt{Node: node, GID: row.GID, Decision: Undecided}, strings.HasPrefix(row.GID, ClientPrefix(c))
		var err error
		// Gateways commit all the time, and finish their own transactions sooner than recovery could.
		if row.Overdue || !ofClient {
			inDoubt.Decision, err = readDecision(ctx, c, attemptOf(row.GID))
		}
		if err == nil && inDoubt.Decision != Undecided {
			verb := "ROLLBACK"
			if inDoubt.Decision == Committed {
				verb = "COMMIT"
			}
			if ofClient {
				err = endPreparedAs(ctx, pool, c.LinkRole(node.ID), verb, row.GID)
			} else {
				err = endPrepared(ctx, pool, verb, row.GID)
			}
			inDoubt.Settled = err == nil
		}
		found, failures = append(found, inDoubt), errors.Join(failures, err)
	}
	return found, failures
}

// endPreparedAs ends a prepared transaction that another role owns, which only that role may do.
func endPreparedAs(ctx context.Context, pool *pgxpool.Pool, owner, verb, gid string) error {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	if _, err = conn.Exec(ctx, "SET ROLE "+sqltext.Ident(owner)); err == nil {
		err = endPrepared(ctx, conn, verb, gid)
	}
	if _, failed := conn.Exec(ctx, "RESET ROLE"); failed != nil {
		_ = conn.Conn().Close(ctx) // the pool drops a closed connection
	}
	return err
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
