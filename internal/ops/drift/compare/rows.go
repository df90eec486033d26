package compare

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// snapshotLimit is how long LiveRows blocks writes while it waits for a worker to take its snapshot.
const snapshotLimit = time.Second

// StopWritesSQL waits for a reference table's writers and blocks new ones. A writer commits on the workers before it releases its lock.
func StopWritesSQL(m ddl.Member) string {
	return lockwait.Lock{Table: m.Name.String(), Mode: lockwait.Share}.SQL()
}

// Rows returns how a copy's rows differ from its table's, as each connection sees them.
func Rows(ctx context.Context, coordinator, worker *cluster.Conn, m ddl.Member) ([]Difference, error) {
	var want, have mover.Digest
	var reading errgroup.Group
	reading.Go(func() (err error) {
		want, err = mover.DigestOf(ctx, coordinator, m.Name, m.Def)
		return coordinator.Node.Wrap(err)
	})
	reading.Go(func() (err error) {
		have, err = mover.DigestOf(ctx, worker, m.Name, m.Def)
		return worker.Node.Wrap(err)
	})
	if err := reading.Wait(); err != nil || have == want {
		return nil, err
	}
	return []Difference{{
		Table: m.Name, Message: fmt.Sprintf("The copy differs from the table. %s.", have.DescribeDifference(want)), fixes: []fix{refillPlaceholder}, hazard: replacesRowsHazard(m),
	}}, nil
}

// refillPlaceholder stands in a plan for the statements with which the repair job corrects a copy's rows.
var refillPlaceholder = fix{stage: refill, statements: []string{"-- Insert, update and delete rows until they equal those on the coordinator"}}

func replacesRowsHazard(m ddl.Member) verdict.Hazard {
	return verdict.Hazard{Code: replacesRows, Message: fmt.Sprintf(
		"Rows and values that only a copy of %s has are replaced by the coordinator's. Writes to the table wait meanwhile.", m.Name)}
}

// LiveRows is Rows for a table that is being written to. A commit between the two snapshots would look like a difference, so a difference is
// confirmed with two snapshots that are taken while writes are blocked.
func LiveRows(ctx context.Context, coordinator, worker *cluster.Conn, m ddl.Member) ([]Difference, error) {
	found, err := Rows(ctx, coordinator, worker, m)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	const begin, snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT"
	defer RollBack(ctx, coordinator, worker)
	if err := coordinator.Run(ctx, begin, "SAVEPOINT writes", StopWritesSQL(m), snapshot); err != nil {
		return nil, err
	}
	stopped, cancel := context.WithTimeout(ctx, snapshotLimit)
	defer cancel()
	if err := worker.Run(stopped, begin, snapshot); err != nil {
		return nil, err
	}
	if err := coordinator.Run(ctx, "ROLLBACK TO writes"); err != nil {
		return nil, err
	}
	return Rows(ctx, coordinator, worker, m)
}

// RollBack ends the connections' transactions.
func RollBack(ctx context.Context, conns ...*cluster.Conn) {
	for _, conn := range conns {
		_ = conn.Run(ctx, "ROLLBACK") // A broken connection reports its error at its next use.
	}
}
