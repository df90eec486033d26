package session

import (
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/remote"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// execution is how the client runs a statement.
type execution struct {
	*prepared
	bind    *pgproto3.Bind
	maxRows uint32
	// last says that nothing else comes before the client's next ReadyForQuery.
	last bool
}

// runWithoutCoordinator runs a statement if it can, and answers it through the session's directReply.
// Otherwise it returns why the statement is routed, and the client has been sent nothing.
func (s *Session) runWithoutCoordinator(e execution) (done bool, reason string, err error) {
	if e.outline().Kind.ControlsTransaction() {
		if len(e.types)+len(e.bind.Parameters)+len(e.bind.ParameterFormatCodes) == 0 {
			done, err = s.runControl(e.prepared, &s.reply)
		}
		return done, "", err
	}
	began := time.Now()
	defer s.unguarded.Store(nil)
	plan, reason, err := s.decide(e.prepared)
	if plan == nil {
		return err != nil, reason, err
	}
	defer s.directCall.End()
	if reason = s.directCall.Start(plan, e.literals, e.bind.Parameters, e.bind.ParameterFormatCodes, e.bind.ResultFormatCodes); reason != "" {
		return false, reason, nil
	}
	if plan.Writes && s.direct.readOnly {
		return false, "It writes in a read-only transaction.", nil
	}
	s.request = remote.Direct{Environment: s.direct.Environment, Depth: len(s.savepoints) + 1}
	if s.direct.statementTimeout > 0 {
		s.request.Deadline = began.Add(s.direct.statementTimeout)
	}
	shard, reason, err := s.findShard(e)
	if err != nil || reason != "" {
		return err != nil, reason, err
	}
	s.directCall.On(shard, e.name != "", &s.request)
	s.request.Reply, s.reply.columns = &s.reply, plan.Columns
	if plan.Columns != nil {
		s.request.MaxRows, s.request.KeepsPortal = e.maxRows, e.maxRows > 0 && (s.status != wire.Idle || !e.last)
	}
	s.server.Statements.Add(1)
	if err = s.sendDirect(e.prepared, &s.request); err == nil {
		s.server.Shapes.Count(e.shape, "", time.Since(began))
	}
	return true, "", err
}

// findShard evaluates what the statement takes from the coordinator, and returns its shard or else why it is routed.
func (s *Session) findShard(e execution) (shard int, reason string, err error) {
	if shard, reason = s.directCall.Shard(); reason != "" {
		return 0, reason, nil
	}
	if s.directCall.Values != nil {
		if err := s.evaluateValues(e); err != nil {
			return 0, "", err
		}
		shard, reason = s.directCall.Shard()
	}
	if shard < 0 && reason == "" {
		return s.directCall.FindShard(s.request, func(requests ...*remote.Direct) error { return s.sendDirect(e.prepared, requests...) })
	}
	return shard, reason, nil
}

func (s *Session) evaluateValues(e execution) error {
	call := &s.directCall
	// A sequence does not roll back, so the coordinator may as well commit at once.
	alone := !s.inTransaction() && e.last && !call.ValuesMayWrite && !s.settings.repeatable
	if s.mayWrite = s.mayWrite || !alone && call.Inserts; call.ValuesMayWrite || call.Catalog.CallsApplicationCode(e.outline()) {
		s.settings.noteChange()
		s.direct.noteChange()
	}
	with := arguments{types: call.Parameters, results: call.ValueFormats}
	with.values, with.formats = call.Arguments()
	return s.onWorkers(remote.Statement{OwnSnapshot: !call.ValuesMayWrite}, func() error {
		evaluated := s.call(call.ValuesSQL(e.literals), with)
		if alone {
			s.sendSync()
		}
		err := s.drain()
		call.SetValues(evaluated.row)
		return err
	})
}

// sendDirect runs requests on the workers. An error there fails the client's whole transaction, as any error does.
func (s *Session) sendDirect(p *prepared, requests ...*remote.Direct) error {
	if s.untold.direct = !s.untold.toldDirect; s.settings.repeatable && s.untold.direct {
		s.tellCoordinator() // its snapshot dates from the transaction's first statement
	}
	if err := s.drain(); err != nil {
		return err
	}
	s.workers.BeginStatement(remote.Statement{})
	err := s.workers.RunDirect(requests...)
	s.workers.EndStatement()
	failure := wire.StatementError(err)
	switch {
	case s.reply.broken != nil:
		return s.reply.broken
	case failure == nil:
		return err
	case p != nil && !s.reply.announced && (failure.Position > 0 || pgerrcode.IsDataException(failure.Code)):
		// The error may point into the shard's SQL. The coordinator then rejects the client's own for the same reason.
		failure.Position = 0
		s.describeOwn(p.sql, p.types, placeError(p.outline()))
		if err := s.drain(); err != nil {
			return err
		}
	}
	s.reply.announceParse()
	return s.fail(failure)
}

// directPortal is the unnamed portal of a statement that has run without the coordinator.
type directPortal struct {
	exists  bool
	columns []pgproto3.FieldDescription
	// kept says that the worker still has the portal of the request.
	kept    bool
	request remote.Direct
}

// dropDirectPortal must be called when the unnamed portal is replaced or closed.
func (s *Session) dropDirectPortal() {
	if s.portal.kept {
		s.workers.DropPortal(s.portal.request.Worker)
	}
	s.portal = directPortal{}
}

// executeAgain answers a further Execute of a direct statement's portal.
func (s *Session) executeAgain(maxRows uint32) error {
	if err := s.drain(); err != nil {
		return err
	}
	switch {
	case s.status == wire.InFailed:
		return s.refuse(wire.Errorf(pgerrcode.InFailedSQLTransaction, "current transaction is aborted, commands ignored until end of transaction block"))
	case s.portal.columns == nil:
		return s.refuse(wire.Errorf(pgerrcode.ObjectNotInPrerequisiteState, `portal "" cannot be run`))
	case !s.portal.kept:
		s.client.SendBody(wire.CommandComplete, s.reply.tagForNoRows())
		return nil
	}
	s.reply = directReply{client: s.client, announced: true, tag: s.reply.tag[:0]}
	rest := s.portal.request
	if rest.SQL, rest.MaxRows, rest.Depth, rest.Deadline = nil, maxRows, len(s.savepoints)+1, (time.Time{}); s.direct.statementTimeout > 0 {
		rest.Deadline = time.Now().Add(s.direct.statementTimeout)
	}
	err := s.sendDirect(nil, &rest)
	s.reply.complete(err)
	return err
}
