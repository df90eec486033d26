package distribute

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/transfer"
)

// undo leaves every database as it was. What burdens the application goes first.
func (d *distribution) undo(ctx context.Context) error {
	// A step may have committed just as the job was stopped.
	if err := d.load(ctx); err != nil || len(d.members) == 0 {
		return err
	}
	if d.pipeline.Mover != nil {
		policy := d.request.DDLLocks()
		if err := d.pipeline.Mover.Remove(ctx, policy); err != nil {
			return err
		}
		if err := d.opener().Remove(ctx, policy); err != nil {
			return err
		}
		if err := d.withdraw(ctx); err != nil {
			return err
		}
		if err := d.shards.Drop(ctx); err != nil {
			return err
		}
		if err := fanout.ForgetPieces(ctx, d.run, d.workers()); err != nil {
			return err
		}
	}
	return d.step(ctx, "undo", func(ctx context.Context, txn *fanout.Txn) error {
		if err := txn.Coordinator.Run(ctx, d.members.Sharded().Drop(d.staged)...); err != nil {
			return err
		}
		return transfer.Forget(ctx, d.run, txn, d.members)
	})
}
