package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// AwaitNotification returns when the session has been notified, or after the limit.
func (c *Conn) AwaitNotification(ctx context.Context, limit time.Duration) error {
	// The limit is a deadline on the socket, since ending a context would send a cancel request to the server.
	socket := c.PgConn().Conn()
	if err := socket.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(time.Now()) })
	_, err := c.WaitForNotification(context.WithoutCancel(ctx))
	stop()
	if err != nil && !pgconn.Timeout(err) {
		return err
	}
	return errors.Join(ctx.Err(), socket.SetReadDeadline(time.Time{}))
}
