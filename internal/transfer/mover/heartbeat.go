package mover

import (
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/queries"
)

// A heartbeat is a message that the console commits on a source. It flushes all earlier
// commits, and every target records its position, so the slot can follow while only other tables are written.
const heartbeatInterval = time.Second

// heartbeat is one of this stream's heartbeats, as it was read back.
type heartbeat struct {
	number int64
	end    pglogrepl.LSN
}

// requestHeartbeat has a heartbeat sent at once. Any from the returned number on commits after the call.
func (s *stream) requestHeartbeat() (number int64) {
	number = s.heartbeats.Load() + 1
	select {
	case s.heartbeatWanted <- struct{}{}:
	default:
	}
	return number
}

// heartbeatNumber returns the number in a message, or 0 if this stream did not send it.
func (s *stream) heartbeatNumber(content []byte) int64 {
	text, ours := strings.CutPrefix(string(content), s.heartbeatPrefix)
	if number, err := strconv.ParseInt(text, 10, 64); ours && err == nil {
		return number
	}
	return 0
}

func (r *reader) sendHeartbeats(ctx context.Context) error {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		params := queries.EmitHeartbeatParams{Stream: r.name, Content: fmt.Sprint(r.heartbeatPrefix, r.heartbeats.Add(1))}
		sent, err := cluster.Query(ctx, r.stream.run.Cluster, r.node, func(q *queries.Queries) ([]int64, error) { return q.EmitHeartbeat(ctx, params) })
		if err != nil {
			return err
		}
		if len(sent) > 0 {
			r.replicated.Store(uint64(sent[0]))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		case <-r.heartbeatWanted:
		}
	}
}

// acknowledge tells the source how far the stream is, without ever standing in for a synchronous standby.
//
// With synchronous_standby_names = '*', PostgreSQL counts every client that reports a flush position.
// So the stream reports none, except for the instant that it takes to advance the slot. That position is
// no later than a heartbeat whose commit has returned, which the real standbys therefore have already.
func (r *reader) acknowledge() error {
	frontend := r.conn.PgConn().Frontend()
	if flush := min(r.recordedEverywhere(), pglogrepl.LSN(r.replicated.Load())); flush > r.acknowledged {
		r.acknowledged = flush
		frontend.Send(statusUpdate(flush, flush))
	}
	// A server that shuts down waits until its client has reported all that it was sent.
	frontend.Send(statusUpdate(r.confirmed(), 0))
	return frontend.Flush()
}

// statusUpdate is written out here because pglogrepl replaces a flush position of 0 with the write position.
func statusUpdate(write, flush pglogrepl.LSN) *pgproto3.CopyData {
	const noApplyPosition, replyRequested = 0, 1
	clock := time.Since(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)).Microseconds()
	data := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for _, field := range []uint64{uint64(write), uint64(flush), noApplyPosition, uint64(clock)} {
		data = binary.BigEndian.AppendUint64(data, field)
	}
	return &pgproto3.CopyData{Data: append(data, replyRequested)}
}
