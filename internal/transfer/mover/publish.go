package mover

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/queries"
)

// Publish makes the sources log their changes in a form that can be replayed. It returns a version for CheckVersion.
func (m *Mover) Publish(ctx context.Context, policy lockwait.Policy) (string, error) {
	m.run.SetActivity("Publishing changes.")
	if err := m.eachStream(ctx, func(ctx context.Context, s *stream) error { return s.publish(ctx, policy) }); err != nil {
		return "", fmt.Errorf("publish changes: %w", err)
	}
	return m.version(ctx)
}

func (s *stream) publish(ctx context.Context, policy lockwait.Policy) error {
	server, err := cluster.Query(ctx, s.run.Cluster, s.node, func(q *queries.Queries) (queries.DescribeServerRow, error) {
		return q.DescribeServer(ctx)
	})
	if err != nil {
		return err
	}
	if version, err := s.publicationVersion(ctx); err != nil || version != "" {
		return err
	}
	// The identity goes first: updates of a published table that has none fail.
	var statements []string
	var tables []sqltext.Name
	for _, src := range s.sources {
		statements = append(statements, fmt.Sprintf("SELECT shardhelm.log_whole_rows(%s, %s, %t)",
			sqltext.Literal(s.name), src.name().Regclass(), NeedsWholeRows(src.Def, src.splits())))
		tables = append(tables, src.name())
	}
	create := ddl.CreatePublication(s.name, tables, cluster.Major(server.VersionNumber) >= 18)
	return lockwait.OneByOne(ctx, s.run, s.node, policy, append(statements, create))
}

func (s *stream) publicationVersion(ctx context.Context) (string, error) {
	return cluster.Query(ctx, s.run.Cluster, s.node, func(q *queries.Queries) (string, error) { return q.PublicationVersion(ctx, s.name) })
}

func (m *Mover) version(ctx context.Context) (string, error) {
	versions := make([]string, len(m.streams))
	for i, s := range m.streams {
		var err error
		if versions[i], err = s.publicationVersion(ctx); err != nil {
			return "", err
		}
	}
	sum := sha256.Sum256([]byte(strings.Join(versions, ";")))
	return hex.EncodeToString(sum[:]), nil
}

// CheckVersion returns an error if anyone has altered the publications since Publish.
func (m *Mover) CheckVersion(ctx context.Context, former string) error {
	version, err := m.version(ctx)
	if err == nil && version != former {
		return errors.New("the job's publication was altered, so changes may have been missed")
	}
	return err
}

// Unpublish closes the mover, and leaves the sources as they were.
func (m *Mover) Unpublish(ctx context.Context, policy lockwait.Policy) error {
	m.Close()
	return m.eachStream(ctx, func(ctx context.Context, s *stream) error { return s.unpublish(ctx, policy) })
}

// Remove closes the mover, and removes all that it created but the targets' rows.
func (m *Mover) Remove(ctx context.Context, policy lockwait.Policy) error {
	// Sources go first, so that a target that is down does not keep them retaining WAL.
	if err := m.Unpublish(ctx, policy); err != nil {
		return err
	}
	return m.forgetPositions(ctx)
}

func (s *stream) unpublish(ctx context.Context, policy lockwait.Policy) error {
	var widened []uint32
	err := s.run.On(ctx, s.node, func(conn *cluster.Conn) (err error) {
		if err := s.dropSlot(ctx, conn); err != nil {
			return err
		}
		if err := conn.Run(ctx, ddl.DropPublicationIfExists(s.name)); err != nil {
			return err
		}
		if err := conn.Q.DeleteStream(ctx, s.snapshotRecord()); err != nil {
			return err
		}
		widened, err = conn.Q.ListFormerIdentities(ctx, s.name)
		return err
	})
	if err != nil {
		return err
	}
	var statements []string
	for _, oid := range slices.Backward(widened) {
		statements = append(statements, fmt.Sprintf("SELECT shardhelm.restore_identity(%s, %d)", sqltext.Literal(s.name), oid))
	}
	return lockwait.OneByOne(ctx, s.run, s.node, policy, statements)
}

func (s *stream) dropSlot(ctx context.Context, conn *cluster.Conn) error {
	for _, name := range []string{s.checkSlot(), s.name} {
		if err := conn.Q.EndSlotUser(ctx, name); err != nil {
			return err
		}
		if err := conn.Q.DropSlot(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
