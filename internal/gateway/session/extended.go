package session

import (
	"bytes"
	"cmp"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

// The coordinator prepares a client's statement as the client has written it. Whether it runs like that is decided at each Bind,
// so a prepared statement goes on working while its table is distributed or undistributed.

// replace changes an entry of a map, and returns what puts the former one back.
func replace[T any](entries map[string]*T, name string, entry *T) (undo func()) {
	former := entries[name]
	set := func(entry *T) {
		if entries[name] = entry; entry == nil {
			delete(entries, name)
		}
	}
	set(entry)
	return func() { set(former) }
}

func (s *Session) parse(body []byte) error {
	var parse pgproto3.Parse
	if err := decode(body, &parse); err != nil {
		return err
	}
	statements := s.readStatements(parse.Query)
	p := statements[0]
	// The coordinator refuses a string of several statements.
	if p.name, p.types = parse.Name, parse.ParameterOIDs; p.name == "" && len(statements) == 1 && s.mayHold(p) {
		p.unsent, s.held.parsed = bytes.Clone(body), p
	} else {
		s.forwardParse(p, body)
	}
	return nil
}

func (s *Session) forwardParse(p *prepared, body []byte) {
	parsed := s.forward(wire.Parse, body)
	if p.onCoordinator, parsed.undo = true, replace(s.statements, p.name, p); p.name == "" {
		// A Parse that fails has dropped the former unnamed statement, and one that is skipped has not.
		parsed.editError = func(*wire.Error) { parsed.undo = func() { delete(s.statements, "") } }
	}
}

func (s *Session) bind(body []byte) error {
	h := &s.held
	// A large body has a buffer of its own already.
	if len(body) > wire.SmallLimit {
		h.body = body
	} else {
		h.body = append(h.body[:0], body...)
	}
	if err := decode(h.body, &h.bind); err != nil {
		return err
	}
	if h.bound = h.parsed; h.bound == nil {
		h.bound = s.statementNamed(h.bind.PreparedStatement)
	}
	if h.bind.DestinationPortal != "" {
		return s.forwardHeld(cmp.Or(s.whyAlwaysRouted(h.bound), "It runs in a named portal, as a driver's cursor or fetch size makes it."))
	}
	if !s.mayHold(h.bound) {
		return s.forwardHeld(s.whyAlwaysRouted(h.bound))
	}
	return nil
}

func (s *Session) forwardBind(bind *pgproto3.Bind, body []byte, reason string) error {
	p := s.statementNamed(bind.PreparedStatement)
	if s.sendStatement(bind.PreparedStatement); bind.DestinationPortal == "" {
		s.dropDirectPortal()
	}
	st, err := s.plan(p.parsed(), source{
		prepared: true, name: bind.PreparedStatement, arguments: arguments{formats: bind.ParameterFormatCodes, values: bind.Parameters},
	})
	if err != nil {
		return err
	}
	var bound *reply
	if st.shape, st.reason = p.shape, reason; st.rewritten.SQL == "" {
		bound = s.forward(wire.Bind, body)
	} else {
		bound = s.bindInstead(st, bind.DestinationPortal, bind.ResultFormatCodes)
		bound.own = false
	}
	st.arguments = arguments{} // they lie in a buffer that the next Bind uses
	bound.undo = replace(s.portals, bind.DestinationPortal, st)
	return nil
}

// bindInstead binds a portal to a statement's rewritten form, and returns the reply to the Bind.
func (s *Session) bindInstead(st *statement, portal string, resultFormats []int16) *reply {
	s.parseOwn(ownName, st.rewritten.SQL, st.arguments.types).editError = func(e *wire.Error) {
		const syntaxOrAccessRule = "42"
		if e.Position = 0; st.rewritten.IfRejected != nil && e.Code[:2] == syntaxOrAccessRule {
			*e = *notSupported(st.rewritten.IfRejected)
		}
	}
	bound := s.send(wire.Bind, &pgproto3.Bind{
		DestinationPortal: portal, PreparedStatement: ownName,
		ParameterFormatCodes: st.arguments.formats, Parameters: st.arguments.values, ResultFormatCodes: resultFormats,
	})
	s.closeOwn(wire.OfStatement, ownName)
	return bound
}

func (s *Session) describe(body []byte) error {
	if s.held.described = s.held.bound != nil; s.held.described {
		return nil
	}
	var object pgproto3.Describe
	if err := decode(body, &object); err != nil {
		return err
	}
	switch {
	case object.ObjectType == wire.OfStatement:
		s.sendStatement(object.Name)
	case object.ObjectType != wire.OfPortal || object.Name != "":
	case s.portal.exists && s.status != wire.InFailed:
		err := s.drain()
		if err == nil {
			describeColumns(s.client, s.portal.columns)
		}
		return err
	case s.portals[""] == nil:
		s.closeOwn(wire.OfPortal, "") // a direct statement may have taken its place
	}
	s.forward(wire.Describe, body)
	return nil
}

func (s *Session) closeObject(body []byte) error {
	var object pgproto3.Close
	if err := decode(body, &object); err != nil {
		return err
	}
	if closed := s.forward(wire.Close, body); object.ObjectType == wire.OfPortal {
		if closed.undo = replace(s.portals, object.Name, nil); object.Name == "" {
			s.dropDirectPortal()
		}
	} else {
		closed.undo = replace(s.statements, object.Name, nil)
	}
	return nil
}

func (s *Session) execute(body []byte) (err error) {
	var execute pgproto3.Execute
	if err := decode(body, &execute); err != nil {
		return err
	}
	if s.held.bound != nil {
		if done, err := s.executeHeld(execute.MaxRows); done || err != nil {
			return err
		}
	} else if execute.Portal == "" && s.portal.exists {
		return s.executeAgain(execute.MaxRows)
	}
	st := s.portals[execute.Portal]
	if st == nil {
		if execute.Portal == "" {
			s.closeOwn(wire.OfPortal, "") // a direct statement may have taken its place
		}
		if st, err = s.plan(unknownRequest, source{}); err != nil {
			return err
		}
	}
	if st.job != nil {
		return s.runJob(st.job)
	}
	endsTransaction := s.status == wire.Idle && s.client.Arrived() == wire.Sync
	// The rest of the rows may be fetched after other statements.
	if execute.MaxRows > 0 && !endsTransaction {
		st.onWorkers.OwnSnapshot = false
	}
	return s.run(st, func(holdTag bool) {
		s.forward(wire.Execute, body).holdsTag = holdTag
		// A Sync saves the client's own a round trip. Outside a transaction block it commits, and during a COPY it is ignored.
		inBlock, onlyReads := s.status != wire.Idle, !s.mayWrite && len(s.workers.Writers()) == 0 && st.Kind != script.ConstraintsRequest
		if st.Kind.ControlsTransaction() || !st.Copies && (inBlock || endsTransaction && onlyReads) {
			s.sendSync()
		}
	})
}

// executeHeld runs the held statement without the coordinator, or else binds it there. It reports whether the Execute is answered.
func (s *Session) executeHeld(maxRows uint32) (done bool, err error) {
	h := &s.held
	defer h.clear()
	if err := s.drain(); err != nil {
		return true, err
	}
	s.dropDirectPortal()
	delete(s.portals, "")
	s.reply = directReply{client: s.client, parsed: h.parsed != nil, bound: true, described: h.described, formats: h.bind.ResultFormatCodes, tag: s.reply.tag[:0]}
	done, reason, err := s.runWithoutCoordinator(execution{prepared: h.bound, bind: &h.bind, maxRows: maxRows, last: s.client.Arrived() == wire.Sync})
	switch {
	case !done:
		return false, s.forwardHeld(reason)
	case s.reply.parsed:
		delete(s.statements, "") // its Parse has failed
	case h.parsed != nil:
		s.statements[""] = h.parsed
	}
	if s.reply.complete(err); err == nil && s.inTransaction() {
		s.portal = directPortal{exists: true, columns: s.reply.columns, kept: s.reply.columns != nil && s.request.KeepsPortal, request: s.request}
	}
	return true, err
}

func (s *Session) flush([]byte) error {
	if err := s.drain(); err != nil {
		return err
	}
	return s.client.Flush()
}

func (s *Session) sync([]byte) error {
	s.skipping = false
	return s.answer(s.syncCoordinator())
}

// syncCoordinator sends a Sync, which commits unless there is a transaction block.
func (s *Session) syncCoordinator() error {
	switch {
	case s.synced && (s.status != wire.Idle || !s.untold.direct):
		return nil
	case s.synced && len(s.workers.Writers()) <= 1:
		return s.commitOnWorker()
	case s.status == wire.Idle:
		return s.commit(s.sendSync)
	}
	s.sendSync()
	return s.drain()
}

// callFunction passes on a call by the fast path, which large objects use.
func (s *Session) callFunction(body []byte) error {
	if err := s.drain(); err != nil {
		return err
	}
	st, err := s.plan(unknownRequest, source{})
	if err == nil {
		err = s.run(st, func(bool) { s.forward(wire.FunctionCall, body) })
	}
	return s.answer(err)
}
