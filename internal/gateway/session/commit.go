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
	if s.status == wire.InFailed || !s.mayWrite && len(s.workers.Writers()) == 0 {
		send()
		return s.drain()
	}
	// After an error in an earlier message, the COMMIT would not be run at all.
	if err := s.drain(); err != nil {
		return err
	}
	return s.onWorkers(remote.Statement{LockOn: lockOn(s.server.Maps.Current(), &script.Request{})}, func() error {
		// A deferred trigger may write on a worker, so it is known only afterwards which nodes take part.
		fired := s.call("SELECT shardhelm_gateway.fire_deferred()", arguments{})
		if err := s.drain(); err != nil {
			return s.rollBackAfter(err)
		}
		if record := s.workers.PlanCommit(fired.text() != "f"); record != nil {
			fault.At(s.ctx, fault.ClientBeforeRecord)
			// As a parameter, the secret does not show in pg_stat_activity.
			s.call("SELECT shardhelm_gateway.record_commit($1, "+workerArray(record.Workers)+")", arguments{values: [][]byte{[]byte(record.Attempt.Secret)}})
		}
		// The links' own COMMIT now makes the workers prepare, and the coordinator's commit is the decision.
		send()
		pending, err := s.workers.FinishCommit(s.drain())
		if len(pending) > 0 {
			s.warnOfPending(pending)
		}
		return s.rollBackAfter(err)
	})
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
