package cluster

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
)

// canceler stops the running statement when its context ends, and gives up on
// the connection if the node does not answer.
//
// The driver's own handler pauses for 100 ms after each cancel request, during
// which our other lanes would go on holding the application's locks.
type canceler struct {
	conn *pgconn.PgConn
	node string
	done chan struct{}
	stop context.CancelFunc
	used atomic.Bool
}

func (c *canceler) HandleCancel(cancelled context.Context) {
	c.used.Store(true)
	deadline := time.Now().Add(cancelGrace)
	if nodeErr, ok := errors.AsType[*pgerr.NodeError](context.Cause(cancelled)); ok && nodeErr.Node == c.node && errors.Is(nodeErr, pgerr.ErrUnresponsive) {
		// An unresponsive node would not answer a cancel request either, and the other nodes keep their locks until this
		// connection gives up.
		deadline = time.Now()
	}
	_ = c.conn.Conn().SetDeadline(deadline)
	ctx, stop := context.WithDeadline(context.WithoutCancel(cancelled), deadline)
	c.done, c.stop = make(chan struct{}), stop
	go func() {
		defer close(c.done)
		// A request that arrives between two pipelined statements is ignored, so it is repeated.
		for ctx.Err() == nil {
			request, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
			_ = c.conn.CancelRequest(request)
			cancel()
			_ = Sleep(ctx, 50*time.Millisecond)
		}
	}()
}

func (c *canceler) HandleUnwatchAfterCancel() {
	c.stop()
	<-c.done
	_ = c.conn.Conn().SetDeadline(time.Time{})
}

// Sleep waits for the given time, or returns why the context ended.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
		return nil
	}
}
