package session

import (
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
	// The coordinator refuses a string of several statements.
	s.forward(wire.Parse, body).undo = replace(s.statements, parse.Name, s.readRequests(parse.Query)[0])
	return nil
}

func (s *Session) bind(body []byte) error {
	var bind pgproto3.Bind
	if err := decode(body, &bind); err != nil {
		return err
	}
	st, err := s.plan(s.preparedStatement(bind.PreparedStatement), source{
		prepared: true, name: bind.PreparedStatement, arguments: arguments{formats: bind.ParameterFormatCodes, values: bind.Parameters},
	})
	if err != nil {
		return err
	}
	var bound *reply
	if st.rewritten.SQL == "" {
		bound = s.forward(wire.Bind, body)
	} else {
		bound = s.bindInstead(st, bind.DestinationPortal, bind.ResultFormatCodes)
		bound.own = false
	}
	st.arguments = arguments{} // they lie in the buffer of the client's connection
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
	if err := decode(body, &pgproto3.Describe{}); err != nil {
		return err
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
		closed.undo = replace(s.portals, object.Name, nil)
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
	st := s.portals[execute.Portal]
	if st == nil {
		if st, err = s.plan(unknownRequest, source{}); err != nil {
			return err
		}
	}
	endsTransaction := s.status == wire.Idle && s.client.Arrived() == wire.Sync
	// The rest of the rows may be fetched after other statements.
	if execute.MaxRows > 0 && !endsTransaction {
		st.onWorkers.OwnSnapshot = false
	}
	return s.run(st, func(holdTag bool) {
		s.forward(wire.Execute, body).holdsTag = holdTag
		// A Sync saves the client's own a round trip. Outside a transaction block it commits, and during a COPY it is ignored.
		inBlock, onlyReads := s.status != wire.Idle, !s.mayWrite && st.Kind != script.ConstraintsRequest
		if st.Kind.ControlsTransaction() || !st.Copies && (inBlock || endsTransaction && onlyReads) {
			s.sendSync()
		}
	})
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
	case s.synced:
		return nil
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
