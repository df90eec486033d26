package mover

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/lockwait"
	"github.com/shardhelm/shardhelm/internal/sqltext"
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
func (s *stream) takeSnapshot(ctx context.Context, slot string) (snapshot, error) {
	exporter, err := s.run.Connect(ctx, s.node, cluster.Session{Replication: true})
	if err != nil {
		return snapshot{}, err
	}
	defer exporter.Release(ctx)
	conn, err := s.run.Connect(ctx, s.node, cluster.Session{})
	if err != nil {
		return snapshot{}, err
	}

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
	s.run.Say("Taking a snapshot, which waits for every write transaction that is open on %s.", s.node)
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

// untilSteady repeats work for as long as its snapshot is overtaken by a rewrite.
func untilSteady(run *jobs.Run, work func() error) error {
	for {
		if err := work(); !errors.Is(err, errRewritten) {
			return err
		}
		run.Note("Starting over: %s", errRewritten)
	}
}
