package transfer

import (
	"context"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
)

// BeginCleanUp is the first thing to do after the cutover.
func (p *Pipeline) BeginCleanUp(ctx context.Context) {
	p.Mover.Close()
	fault.At(ctx, fault.BeforeFinish)
	p.Run.SetActivity("Cleaning up.")
}

// RemoveStreams removes the slots and the publications, and restores the sources' replica identity.
func (p *Pipeline) RemoveStreams(ctx context.Context) error { return p.Mover.Remove(ctx, p.DDLLocks()) }

func (p *Pipeline) routers() []topology.NodeID {
	if p.Reroute == nil {
		return nil
	}
	return p.Run.Nodes.Routing().IDs()
}

// ConfirmRouters switches the routers again on each routing worker that has lost the cutover in a failover.
func (p *Pipeline) ConfirmRouters(ctx context.Context) error {
	lost, err := cutover.LostOnRouters(ctx, p.Run, p.Marker, p.routers())
	if err != nil {
		return err
	}
	for _, id := range lost {
		node := p.Run.Nodes.Get(id)
		p.Run.Note("%s has lost the cutover, so its routers are switched again", node)
		err := lockwait.InTransaction(ctx, p.Run, node, p.DDLLocks(), func(ctx context.Context, conn *cluster.Conn) error {
			if err := p.Reroute(ctx, conn); err != nil {
				return err
			}
			return conn.Run(ctx, cutover.RecordOnRouters(p.Run, p.Marker))
		})
		if pgerr.Code(err) != "" && !lockwait.IsRetryable(err) && ctx.Err() == nil {
			p.Run.Note("That failed, so repair them on the Drift page: %s", pgerr.Describe(err))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// EndCleanUp removes the job's records of what each node has committed. After it, a failover is no longer noticed.
func (p *Pipeline) EndCleanUp(ctx context.Context) error {
	workers := slices.Concat(p.Connections.Nodes(), p.routers())
	return fanout.ForgetPieces(ctx, p.Run, slices.Compact(slices.Sorted(slices.Values(workers))))
}
