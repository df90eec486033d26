package session

import (
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// tellAfter is how long a transaction block is idle before the coordinator gets its BEGIN. The coordinator then shows it as
// idle in a transaction, and applies its timeout for that.
const tellAfter = 250 * time.Millisecond

// untold is what the client's transaction has done that the coordinator does not know of yet.
type untold struct {
	begin bool
	// direct says that it has run a direct statement. The coordinator is told of the first only, and toldDirect says that it has been.
	direct, toldDirect bool
}

// tellCoordinator brings the coordinator's session to the state that the client believes it to have. It precedes every message.
func (s *Session) tellCoordinator() {
	u := s.untold
	if !u.begin && !u.direct {
		return
	}
	s.untold = untold{toldDirect: u.direct || u.toldDirect}
	if u.begin {
		first := len(s.awaited)
		s.call("BEGIN", arguments{})
		// If this is canceled, the client's later statements would each commit by themselves.
		for _, r := range s.awaited[first:] {
			r.editError = func(e *wire.Error) { *e = *e.Ending() }
		}
	}
	if u.direct {
		s.call("SELECT shardhelm_gateway.follow_direct()", arguments{})
	}
}

// inTransaction reports whether the client has begun one, be it a block or the messages before a Sync.
func (s *Session) inTransaction() bool { return s.status != wire.Idle || !s.synced || s.untold.direct }

// controlAlone runs a BEGIN, or ends a block that the coordinator has not been told of. It returns the command tag, or "" if the coordinator is needed.
func (s *Session) controlAlone(r *script.Request) (tag string, err error) {
	if r.Kind == script.BeginRequest {
		if s.inTransaction() {
			return "", nil
		}
		// Above READ COMMITTED the coordinator takes a snapshot with the first statement anyway.
		if err := s.refreshSettings(); err != nil || s.settings.repeatable {
			return "", err
		}
		s.status, s.untold.begin = wire.InTransaction, true
		return r.Tag, nil
	}
	switch {
	case !s.untold.begin, r.Kind == script.CommitRequest && len(s.workers.Writers()) > 1:
		return "", nil
	case r.Kind == script.CommitRequest:
		tag, err = "COMMIT", s.commitOnWorker()
	default:
		tag = "ROLLBACK"
	}
	s.status = wire.Idle
	s.transactionEnded()
	return tag, err
}

// commitOnWorker commits a transaction that the coordinator has no part in, and that has written on one worker at most.
func (s *Session) commitOnWorker() error {
	if s.untold = (untold{}); len(s.workers.Writers()) == 0 {
		return nil
	}
	return s.onWorkers(remote.Statement{}, func() error {
		s.workers.PlanCommit(false)
		err := s.workers.CommitUnlinked()
		_, _ = s.workers.FinishCommit(nil) // nothing is prepared
		return err
	})
}

// runControl answers a statement by controlAlone, and reports whether it has.
func (s *Session) runControl(p *prepared, reply *directReply) (done bool, err error) {
	tag, err := s.controlAlone(p.outline())
	if tag == "" {
		return err != nil, err
	}
	s.server.Statements.Add(1)
	if reply.announce(); err == nil {
		s.client.Send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
	}
	return true, err
}
