package status

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/audit"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/observe/monitor"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/script"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

// Signal is what can be done to a session.
type Signal string

// Cancel ends a session's statement, and Terminate the session.
const (
	Cancel    Signal = "cancel"
	Terminate Signal = "terminate"
)

var signalsDone = map[Signal]string{Cancel: "Canceled the statement of", Terminate: "Ended the session of"}

// SignalRequest asks for a session of a node's database to be signaled.
type SignalRequest struct {
	Signal Signal
	Process
	// Began, unless it is 0, is that of the transaction which the session must still be in. A pooled session soon serves another.
	Began int64
	By    string
}

// Send signals a session, and records that in the history.
func (s *Reader) Send(ctx context.Context, r SignalRequest) error {
	nodes, err := s.cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(nodes, func(n cluster.Node) bool { return n.Name == r.Node })
	if i < 0 {
		return fmt.Errorf("node %q: %w", r.Node, verdict.ErrNotFound)
	}
	sending, cancel := context.WithTimeout(ctx, monitor.Timeout)
	defer cancel()
	session, err := cluster.Query(sending, s.cluster, nodes[i], func(q *queries.Queries) (queries.SignalSessionRow, error) {
		return q.SignalSession(sending, queries.SignalSessionParams{PID: r.PID, Began: r.Began, Terminate: r.Signal == Terminate})
	})
	switch {
	case pgerr.HasCode(err, pgerrcode.InsufficientPrivilege):
		return verdict.Problemf("signal_privilege",
			"The console's role may not %s process %d on %s. It needs pg_signal_backend, and a superuser's session needs a superuser.", r.Signal, r.PID, r.Node,
		).WithAdminFix(ddl.GrantMembership("pg_signal_backend", nodes[i].Role()) + ";").Err()
	case pgerr.IsNoRows(err), err == nil && !session.Sent:
		return fmt.Errorf("process %d on %s: %w; it has ended, or has left the transaction that was shown", r.PID, r.Node, verdict.ErrNotFound)
	case err != nil:
		return err
	}
	message := fmt.Sprintf("%s process %d on %s (role %s, application %q).", signalsDone[r.Signal], r.PID, r.Node, session.Role, session.Application)
	// The signal cannot be taken back, so it is recorded even if the client has left.
	return audit.Record(context.WithoutCancel(ctx), s.cluster.Queries, audit.Event{Kind: audit.Session, By: r.By, Message: message, SQL: script.MaskPasswords(session.Query)})
}
