package session

import (
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/wire"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

func (s *Session) query(body []byte) error {
	var query pgproto3.Query
	if err := decode(body, &query); err != nil {
		return err
	}
	if err := s.drain(); err != nil {
		return err
	}
	requests := s.readRequests(query.String)
	if len(requests) == 1 {
		return s.answer(s.runAlone(requests[0]))
	}
	return s.answer(s.runSeveral(requests))
}

// runAlone runs a query string of one statement.
func (s *Session) runAlone(r *script.Request) error {
	st, err := s.plan(r, source{})
	if err != nil {
		return err
	}
	// A Query would commit by itself. The extended protocol leaves that to a Sync, and unlike BEGIN it admits VACUUM and a procedure's COMMIT.
	// Outside a block, FETCH reads stored rows, and only a Query gives those of a binary cursor in binary.
	// From PostgreSQL 18 on, a Query does not end a transaction that the extended protocol has started, as a lookup does.
	mustCommit := s.status == wire.Idle && (s.started || st.mayWrite() && r.Kind != script.FetchRequest)
	if !mustCommit || r.Kind == script.OpaqueRequest || r.Kind.ControlsTransaction() || r.HasParameters {
		return s.runAsQuery(st, func(*reply) {})
	}
	err = s.run(st, func(bool) { s.sendExtended(st).holdsTag = true })
	if err == nil {
		err = s.syncCoordinator()
	}
	return s.releaseTag(err)
}

// runAsQuery runs a statement as a Query would, and leaves the coordinator synced. It calls adjust with the statement's reply.
func (s *Session) runAsQuery(st *statement, adjust func(*reply)) error {
	return s.run(st, func(holdTag bool) {
		var r *reply
		if st.rewritten.SQL == "" {
			r = s.send(wire.Query, &pgproto3.Query{String: s.encodeText(st.SQL)})
			r.own, r.editError = false, placeError(st.Request)
		} else {
			r = s.sendExtended(st)
			s.sendSync()
		}
		r.holdsTag = holdTag
		adjust(r)
	})
}

// placeError makes a position count from the start of the client's query string.
func placeError(r *script.Request) func(*wire.Error) {
	return func(e *wire.Error) {
		if e.Position > 0 {
			e.Position += int32(r.Offset)
		}
	}
}

// sendExtended sends a statement by the extended protocol, so that the client gets what it would for a Query. It returns the Execute's reply.
func (s *Session) sendExtended(st *statement) *reply {
	if st.rewritten.SQL == "" {
		s.send(wire.Parse, &pgproto3.Parse{Query: s.encodeText(st.SQL)})
		s.send(wire.Bind, &pgproto3.Bind{})
	} else {
		s.bindInstead(st, "", nil)
	}
	described := s.send(wire.Describe, &pgproto3.Describe{ObjectType: wire.OfPortal})
	executed := s.send(wire.Execute, &pgproto3.Execute{})
	described.own, described.forQuery, executed.own = false, true, false
	return executed
}

// runSeveral runs the statements of a query string one by one. Those outside a transaction block are one
// transaction, so the gateway puts a block of its own around them, which the client's statements may take over or end.
func (s *Session) runSeveral(requests []*script.Request) (err error) {
	inOwnBlock := false
	for i, r := range requests {
		takesOver := inOwnBlock && r.Kind == script.BeginRequest
		switch {
		case s.status == wire.Idle && !r.Kind.ControlsTransaction():
			inOwnBlock, err = true, s.runOwn("BEGIN")
		case inOwnBlock && r.Kind.ControlsTransaction():
			inOwnBlock, err = false, s.leaveOwnBlock(r)
		}
		var st *statement
		if err == nil {
			st, err = s.plan(r, source{})
		}
		if err == nil {
			err = s.runAsQuery(st, func(r *reply) {
				r.holdsTag = r.holdsTag || inOwnBlock && i == len(requests)-1
				if takesOver {
					r.editNotice = func(n *pgproto3.NoticeResponse) bool { return n.Code != pgerrcode.ActiveSQLTransaction }
				}
			})
		}
		if err != nil {
			if inOwnBlock || takesOver {
				err = s.rollBackAfter(err)
			}
			return s.releaseTag(err)
		}
	}
	if inOwnBlock {
		err = s.commit(func() { s.sendOwnControl("COMMIT") })
	}
	return s.releaseTag(err)
}

// leaveOwnBlock ends the gateway's block before a statement that needs a real one, so that the
// statement then gets PostgreSQL's own warning or error.
func (s *Session) leaveOwnBlock(next *script.Request) (err error) {
	switch {
	case next.Kind == script.BeginRequest, next.Kind == script.PrepareTransactionRequest:
		return nil
	case next.Kind == script.CommitRequest && !next.Chains:
		err = s.commit(func() { s.sendOwnControl("COMMIT") })
	default:
		err = s.runOwn("ROLLBACK")
	}
	s.transactionEnded()
	return err
}
