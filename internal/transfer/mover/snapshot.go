package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pglogrepl"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// errRewritten says that a source was truncated or rewritten just after the
// snapshot was taken. Such a table looks empty to it, so another is needed.
var errRewritten = errors.New("a table was truncated or rewritten as its snapshot was taken")

// snapshot is a transaction that sees a stream's sources exactly as of a position in that stream.
type snapshot struct {
	*cluster.Conn
	position pglogrepl.LSN
}

// beginReading opens a transaction that may sit idle while the other side is
// slow. Its locks hold up nothing but schema changes.
var beginReading = []string{"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "SET LOCAL idle_in_transaction_session_timeout = 0"}

func (s *stream) checkSlot() string { return s.name + "_check" }

// takeSnapshot creates a slot and returns its snapshot. The stream's own slot
// stays; any other is gone when this returns.
func (s *stream) takeSnapshot(ctx context.Context, slot string, session cluster.Session) (snapshot, error) {
	conns, err := s.run.ConnectAll(ctx,
		jobs.ConnRequest{Node: s.node, Session: cluster.Session{Replication: true}}, jobs.ConnRequest{Node: s.node, Session: session})
	if err != nil {
		return snapshot{}, err
	}
	exporter, conn := conns[0], conns[1]
	defer exporter.Release(ctx)

	watched, watch := lockwait.Start(ctx, s.run, 0)
	watch.Add(exporter)
	watch.Add(conn)
	taken, err := s.importSnapshot(watched, exporter, conn, slot)
	if err != nil && watched.Err() != nil {
		err = context.Cause(watched)
	}
	watch.Stop()
	s.run.Update(func(p *jobs.Progress) { p.Waits = nil })
	if err != nil {
		conn.Release(ctx)
	}
	return taken, s.node.Wrap(err)
}

func (s *stream) importSnapshot(ctx context.Context, exporter, conn *cluster.Conn, slot string) (snapshot, error) {
	s.run.SetActivity("Taking a snapshot, which waits for every write transaction that is open on %s.", s.node)
	created, err := pglogrepl.CreateReplicationSlot(ctx, exporter.PgConn(), slot, "pgoutput", pglogrepl.CreateReplicationSlotOptions{
		Temporary: slot != s.name, SnapshotAction: "EXPORT_SNAPSHOT", Mode: pglogrepl.LogicalReplication,
	})
	if err != nil {
		return snapshot{}, err
	}
	position, err := pglogrepl.ParseLSN(created.ConsistentPoint)
	if err != nil {
		return snapshot{}, err
	}
	names := make([]string, len(s.sources))
	for i, src := range s.sources {
		names[i] = src.name().String()
	}
	err = conn.Run(ctx, beginReading[0], "SET TRANSACTION SNAPSHOT "+sqltext.Literal(created.SnapshotName), beginReading[1],
		"LOCK TABLE "+strings.Join(names, ", ")+" IN ACCESS SHARE MODE")
	if err != nil {
		return snapshot{}, err
	}
	rewritten, err := conn.Q.RewrittenSinceSnapshot(ctx, names)
	if err == nil && rewritten {
		err = errRewritten
	}
	return snapshot{Conn: conn, position: position}, err
}

// errNoSlot says that other jobs hold the slots that this one needs.
var errNoSlot = errors.New("other jobs hold the replication slots")

// leaveSpareSlot gives the stream's new slot back if it is the last. Otherwise jobs could each hold one, and all wait for a second to verify with.
func (s *stream) leaveSpareSlot(ctx context.Context, conn *cluster.Conn) error {
	prefix := Prefix(s.run.Cluster)
	contended, err := conn.Q.SlotsAreContended(ctx, queries.SlotsAreContendedParams{ClusterPrefix: prefix, JobPrefix: fmt.Sprintf("%s%d_", prefix, s.run.ID)})
	if err != nil || !contended {
		return err
	}
	return cmp.Or(s.dropSlot(ctx, conn), errNoSlot)
}

// retrySnapshot repeats work for as long as it finds no free slot, or a table is rewritten just after its snapshot.
func retrySnapshot(ctx context.Context, run *jobs.Run, work func() error) error {
	for {
		switch err := work(); {
		case errors.Is(err, errRewritten):
			run.Note("Starting over: %s", errRewritten)
		case errors.Is(err, errNoSlot) || pgerr.HasCode(err, pgerrcode.ConfigurationLimitExceeded, pgerrcode.ObjectInUse):
			run.SetActivity("Waiting for a replication slot: %s.", pgerr.Describe(err))
			if err := cluster.Sleep(ctx, rand.N(2*time.Second)); err != nil {
				return err
			}
		default:
			return err
		}
	}
}
