package lockwait

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const firstShortWait = 10 * time.Millisecond

// LockAll runs statements that each take a lock, in whatever order gets them all.
//
// A session that holds one of the tables may be waiting for another table that this connection holds. So only the first lock
// gets a long wait. If a later lock is not granted soon, all locks are released, and the next round starts with that one.
func (w *Watch) LockAll(ctx context.Context, conn *cluster.Conn, statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	statements = slices.Clone(statements)
	deadline := time.Now().Add(w.budget)
	for shortWait := firstShortWait; ; shortWait += shortWait / 2 {
		left := max(time.Until(deadline), time.Millisecond)
		head := []string{"SAVEPOINT locks", sqltext.SetLockTimeout(left), statements[0], sqltext.SetLockTimeout(min(shortWait, left))}
		results, err := conn.RunWithResults(ctx, slices.Concat(head, statements[1:], []string{"RELEASE locks", sqltext.SetLockTimeout(w.budget)}))
		failed := len(results) - len(head) + 1
		if !pgerr.HasCode(err, pgerrcode.LockNotAvailable) || failed < 1 || time.Now().After(deadline) {
			return conn.Node.Wrap(err)
		}
		if err := conn.Run(ctx, "ROLLBACK TO locks", "RELEASE locks"); err != nil {
			return err
		}
		statements = slices.Concat(statements[failed:failed+1], statements[:failed], statements[failed+1:])
	}
}
