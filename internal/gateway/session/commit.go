package session

import (
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// commit commits the client's transaction on every node or on none. send must send what commits it on the coordinator, up to a ReadyForQuery.
func (s *Session) commit(send func()) error {
	s.untold.direct = false // it is too late for that to matter
	if s.status == wire.InFailed || !s.mayWrite && len(s.workers.Writers()) == 0 {
		send()
		return s.drain()
	}
	// After an error in an earlier message, the COMMIT would not be run at all.
	if err := s.drain(); err != nil {
		return err
	}
	return s.onWorkers(remote.Statement{LockOn: lockOn(s.server.Maps.Current(), &script.Request{})}, func() error {
		coordinatorWrote, err := s.fireDeferred()
		if err != nil {
			return s.rollBackAfter(err)
		}
		if record := s.workers.PlanCommit(coordinatorWrote); record != nil {
			fault.At(s.ctx, fault.ClientBeforeRecord)
			// As a parameter, the secret does not show in pg_stat_activity.
			s.call("SELECT shardhelm_gateway.record_commit($1, "+workerArray(record.Workers)+")", arguments{values: [][]byte{[]byte(record.Attempt.Secret)}})
		}
		// The links' own COMMIT makes the workers prepare, and the coordinator's commit is the decision.
		if err = s.commitUnlinked(); err == nil {
			send()
			err = s.drain()
		}
		pending, err := s.workers.FinishCommit(err)
		if len(pending) > 0 {
			s.warnOfPending(pending)
		}
		return s.rollBackAfter(err)
	})
}

// fireDeferred fires the coordinator's deferred triggers. One may write on a worker, so only afterwards is it known which nodes take part.
func (s *Session) fireDeferred() (coordinatorWrote bool, err error) {
	if !s.mayWrite {
		return false, nil
	}
	fired := s.call("SELECT shardhelm_gateway.fire_deferred()", arguments{})
	if err = s.drain(); err == nil && s.holdsCursor && len(s.workers.Writers()) > 0 {
		// A cursor WITH HOLD is read during the commit, so the workers must not end before a link says so.
		s.call("SELECT shardhelm_gateway.use_links("+workerArray(s.workers.Writers())+")", arguments{})
		err = s.drain()
	}
	return fired.text() != "f", err
}

// commitUnlinked commits or prepares the workers of a transaction that has reached them only by direct statements.
func (s *Session) commitUnlinked() error {
	if s.workers.Linked() || len(s.workers.Writers()) == 0 {
		return nil
	}
	// The attempt's lock must be held before a worker prepares.
	if err := s.drain(); err != nil {
		return err
	}
	err := s.workers.CommitUnlinked()
	if failure := wire.StatementError(err); failure != nil {
		return s.fail(failure)
	}
	return err
}

func workerArray(workers []topology.NodeID) string {
	return "'" + strings.NewReplacer("[", "{", "]", "}", " ", ",").Replace(fmt.Sprint(workers)) + "'"
}

// rollBackAfter ends a transaction block that has failed with an error, as a COMMIT that fails does. It returns that error.
func (s *Session) rollBackAfter(err error) error {
	// A cancel request that was meant for the statement may hit the rollback.
	for wire.StatementError(err) != nil && s.status != wire.Idle {
		if failed := s.runOwn("ROLLBACK"); failed != nil && (wire.StatementError(failed) == nil || wire.StatementError(failed).Code != pgerrcode.QueryCanceled) {
			return fmt.Errorf("roll back after %s: %s", err, failed) //nolint:errorlint // neither is a statement's error any more
		}
	}
	return err
}

func (s *Session) warnOfPending(workers []string) {
	s.client.Send(&pgproto3.NoticeResponse{
		Severity: "WARNING", SeverityUnlocalized: "WARNING", Code: pgerrcode.Warning,
		Message: "the transaction has committed, but is still only prepared on " + strings.Join(workers, ", "),
		Detail:  "It is finished there as soon as the worker answers.",
	})
}
