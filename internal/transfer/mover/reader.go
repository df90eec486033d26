package mover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	statusInterval = 200 * time.Millisecond
	// queueBudget bounds the changes that wait for the targets, whatever a transaction's size.
	queueBudget = 8 << 20
	// Streams share that, but each gets at least this.
	leastQueueBudget = 2 * batchWeight
)

// reader decodes one connection's messages and hands each change to its target's applier.
type reader struct {
	*stream
	conn       *cluster.Conn
	appliers   map[topology.NodeID]*applier
	queueSpace *semaphore.Weighted
	relations  map[uint32]*relation
	// copiedAt holds the tables that were copied under a later snapshot than the slot's, with that one's position.
	copiedAt map[*Table]pglogrepl.LSN

	// commit is where the transaction being read commits, and 0 between transactions.
	commit  pglogrepl.LSN
	touched []topology.NodeID
	// heartbeat is the number of the heartbeat that this transaction holds, if any.
	heartbeat int64
	// sentToAll is when a transaction was last handed to every target.
	sentToAll time.Time
	// ahead holds the appliers whose last transaction the source has yet to send again.
	ahead []*applier

	// replicated is the position of the last heartbeat whose commit has returned.
	replicated atomic.Uint64
	// acknowledged is the position that the slot was last told.
	acknowledged pglogrepl.LSN
}

func newReader(s *stream, conn *cluster.Conn) *reader {
	return &reader{
		stream: s, conn: conn, appliers: map[topology.NodeID]*applier{},
		queueSpace: semaphore.NewWeighted(s.queueBudget), relations: map[uint32]*relation{},
	}
}

func (r *reader) run(ctx context.Context) error {
	err := pglogrepl.StartReplication(ctx, r.conn.PgConn(), r.name, 0, pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "publication_names " + sqltext.Literal(r.name), "messages 'true'"},
	})
	if err != nil {
		return err
	}
	// The socket's deadline is the clock for reports. Ending a context would send a cancel request instead.
	socket, steady := r.conn.PgConn().Conn(), context.WithoutCancel(ctx)
	defer context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(time.Now()) })()
	for {
		if err := errors.Join(socket.SetReadDeadline(time.Now().Add(statusInterval)), r.report(ctx)); err != nil {
			return err
		}
		for {
			message, err := r.conn.PgConn().ReceiveMessage(steady)
			if pgconn.Timeout(err) {
				break
			}
			if err == nil {
				err = r.receive(ctx, message)
			}
			if err != nil {
				return err
			}
		}
	}
}

// report tells the source that the stream is alive, and returns an error if reading must stop.
func (r *reader) report(ctx context.Context) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	// A paused job disconnects, since a WAL sender that waits for its reader keeps the server from shutting down.
	if paused, _ := r.stream.run.Paused(); paused {
		return errPaused
	}
	return r.acknowledge()
}

func (r *reader) receive(ctx context.Context, message pgproto3.BackendMessage) error {
	switch message := message.(type) {
	case *pgproto3.ErrorResponse:
		return pgconn.ErrorResponseToPgError(message)
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		return io.EOF // the server is shutting down
	case *pgproto3.CopyData:
		if message.Data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
			return r.keepalive(message.Data[1:])
		}
		data, err := pglogrepl.ParseXLogData(message.Data[1:])
		if err != nil {
			return err
		}
		decoded, err := pglogrepl.Parse(data.WALData)
		if err != nil {
			return err
		}
		return r.dispatch(ctx, decoded)
	}
	return nil
}

// keepalive lets the lag fall to zero while only other tables are written.
func (r *reader) keepalive(data []byte) error {
	keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data)
	if err == nil && r.commit == 0 {
		r.advance(keepalive.ServerWALEnd)
	}
	return err
}

func (r *reader) dispatch(ctx context.Context, message pglogrepl.Message) error {
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		return r.begin(ctx, m.FinalLSN)
	case *pglogrepl.CommitMessage:
		return r.end(ctx, position{lsn: m.TransactionEndLSN, commitTime: m.CommitTime.UnixMicro()})
	case *pglogrepl.RelationMessage:
		return r.describeRelation(m)
	case *pglogrepl.LogicalDecodingMessage:
		r.heartbeat = r.heartbeatNumber(m.Content)
	case *pglogrepl.InsertMessage:
		return r.forward(ctx, m.RelationID, func(rel *relation) ([]change, error) { return rel.insert(m.Tuple) })
	case *pglogrepl.UpdateMessage:
		return r.forward(ctx, m.RelationID, func(rel *relation) ([]change, error) { return rel.update(m) })
	case *pglogrepl.DeleteMessage:
		return r.forward(ctx, m.RelationID, func(rel *relation) ([]change, error) { return rel.delete(m) })
	case *pglogrepl.TruncateMessage:
		for _, id := range m.RelationIDs {
			if err := r.forward(ctx, id, (*relation).truncate); err != nil {
				return err
			}
		}
	}
	return nil
}

// begin waits until the stream's limit admits a transaction.
func (r *reader) begin(ctx context.Context, commit pglogrepl.LSN) error {
	r.commit, r.touched, r.heartbeat = commit, r.touched[:0], 0
	if slices.ContainsFunc(r.ahead, func(a *applier) bool { return commit >= a.resumed.lsn }) {
		return errSourceWentBack
	}
	if r.admits(commit) {
		return nil
	}
	r.advance(commit)
	r.flush()
	for {
		next := r.moved.Next()
		if r.admits(commit) {
			return nil
		}
		select {
		case <-next:
		case <-time.After(statusInterval):
			if err := r.report(ctx); err != nil {
				return err
			}
		}
	}
}

func (r *reader) end(ctx context.Context, end position) error {
	r.ahead = slices.DeleteFunc(r.ahead, func(a *applier) bool {
		found := a.resumed.matches(end)
		if found {
			r.markCommitted(a.conn.Node.ID, end.lsn)
		}
		return found
	})
	// A target that gets no changes records its position too, or it would hold the slot back.
	if r.heartbeat != 0 || time.Since(r.sentToAll) > heartbeatInterval {
		r.sentToAll = time.Now()
		for _, a := range r.appliers {
			r.touch(a)
		}
	}
	r.commit = 0
	r.advance(end.lsn, r.touched...)
	for _, id := range r.touched {
		if err := r.enqueue(ctx, r.appliers[id], change{ends: end}); err != nil {
			return err
		}
	}
	if r.heartbeat != 0 {
		r.update(func() { r.lastHeartbeat = heartbeat{number: r.heartbeat, end: end.lsn} })
		r.flush()
	}
	return nil
}

// touch makes a target take part in the transaction being read, unless it has committed that already.
func (r *reader) touch(a *applier) bool {
	if r.commit < a.resumed.lsn {
		return false
	}
	if !slices.Contains(r.touched, a.conn.Node.ID) {
		r.touched = append(r.touched, a.conn.Node.ID)
	}
	return true
}

func (r *reader) flush() {
	for _, a := range r.appliers {
		select {
		case a.flush <- struct{}{}:
		default:
		}
	}
}

func (r *reader) describeRelation(m *pglogrepl.RelationMessage) error {
	// The message is repeated after every vacuum and analyze.
	if known := r.relations[m.RelationID]; known != nil && known.describedBy(m) {
		return nil
	}
	name := sqltext.Name{Schema: m.Namespace, Name: m.RelationName}
	i := slices.IndexFunc(r.sources, func(src source) bool { return src.name() == name })
	if i < 0 {
		return fmt.Errorf("%w: a table is now called %s", ErrAltered, name)
	}
	var err error
	r.relations[m.RelationID], err = newRelation(r.conn, r.sources[i], r.name, m)
	return err
}

func (r *reader) forward(ctx context.Context, id uint32, translate func(*relation) ([]change, error)) error {
	rel := r.relations[id]
	if rel == nil {
		return fmt.Errorf("a change came for table %d, which was never described", id)
	}
	if r.commit < r.copiedAt[rel.Table] {
		return nil
	}
	changes, err := translate(rel)
	if err != nil {
		return err
	}
	r.changes.Add(1)
	for _, c := range changes {
		a := r.appliers[rel.target(c.part).Node]
		if !r.touch(a) {
			continue
		}
		if err := r.enqueue(ctx, a, c); err != nil {
			return err
		}
	}
	return nil
}

// enqueue keeps reporting while it waits for space in the queue, or the WAL sender would time out.
func (r *reader) enqueue(ctx context.Context, a *applier, c change) error {
	for weight := c.weight(); !r.queueSpace.TryAcquire(weight); {
		r.flush()
		waiting, cancel := context.WithTimeout(ctx, statusInterval)
		err := r.queueSpace.Acquire(waiting, weight)
		cancel()
		if err == nil {
			break
		}
		if err := r.report(ctx); err != nil {
			return err
		}
	}
	a.queue <- c // never full: each change weighs at least leastWeight
	return nil
}
