package distribute

import (
	"context"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/transfer"
)

// undo leaves every database as it was. It first removes what slows the application down: the slot, the publication and triggers.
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
		if err := d.dropInterimRouters(ctx); err != nil {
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
			return fmt.Errorf("drop the staged routers: %w", err)
		}
		return transfer.Forget(ctx, d.run, txn, d.members)
	})
}
