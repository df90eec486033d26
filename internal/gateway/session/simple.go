package session

import (
	"slices"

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
	// A Query replaces the unnamed statement and portal.
	delete(s.statements, "")
	delete(s.portals, "")
	s.dropDirectPortal()
	statements := s.readStatements(query.String)
	if slices.ContainsFunc(statements, func(p *prepared) bool { return p.outline().ChangesCatalog }) {
		requests := make([]*script.Request, len(statements))
		for i, p := range statements {
			requests[i] = p.parsed()
		}
		if job, err := s.findJob(s.decodeText(query.String), requests); err != nil {
			return s.answer(err)
		} else if job != nil {
			return s.answer(s.runJob(job))
		}
	}
	if len(statements) == 1 {
		return s.answer(s.runAlone(statements[0]))
	}
	return s.answer(s.runSeveral(statements))
}

// queryWithoutCoordinator runs a statement of a Query if it can, and holds its tag. Otherwise it plans it for the coordinator.
func (s *Session) queryWithoutCoordinator(p *prepared, last bool) (routed *statement, err error) {
	reason := s.whyAlwaysRouted(p)
	if s.mayHold(p) && !p.outline().HasParameters {
		var done bool
		s.reply = directReply{client: s.client, tag: s.reply.tag[:0]}
		if done, reason, err = s.runWithoutCoordinator(execution{prepared: p, bind: &pgproto3.Bind{}, last: last}); done {
			if len(s.reply.tag) > 0 {
				s.heldTag = s.reply.tag
			}
			return nil, err
		}
	}
	if routed, err = s.plan(p.parsed(), source{}); err != nil {
		return nil, err
	}
	routed.shape, routed.reason = p.shape, reason
	return routed, nil
}

// runAlone runs a query string of one statement.
func (s *Session) runAlone(p *prepared) error {
	st, err := s.queryWithoutCoordinator(p, true)
	if st == nil {
		if err == nil {
			err = s.syncCoordinator()
		}
		return s.releaseTag(err)
	}
	r := st.Request
	// A Query would commit by itself. The extended protocol leaves that to a Sync, and unlike BEGIN it admits VACUUM and a procedure's COMMIT.
	// Outside a block, FETCH reads stored rows, and only a Query gives those of a binary cursor in binary.
	// From PostgreSQL 18 on, a Query does not end a transaction that the extended protocol has started, as a lookup does.
	mustCommit := s.status == wire.Idle && (s.started || s.untold.direct || st.mayWrite() && r.Kind != script.FetchRequest)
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
func (s *Session) runSeveral(statements []*prepared) (err error) {
	inOwnBlock := false
	for i, p := range statements {
		r := p.outline()
		takesOver := inOwnBlock && r.Kind == script.BeginRequest
		switch {
		case s.status == wire.Idle && !r.Kind.ControlsTransaction():
			inOwnBlock, err = true, s.runOwn("BEGIN")
		case inOwnBlock && r.Kind.ControlsTransaction():
			inOwnBlock, err = false, s.leaveOwnBlock(r)
		}
		var st *statement
		holdsTag := inOwnBlock && i == len(statements)-1
		if err == nil {
			st, err = s.queryWithoutCoordinator(p, false)
		}
		if err == nil && st == nil && !holdsTag {
			err = s.releaseTag(nil)
		} else if st != nil {
			err = s.runAsQuery(st, func(r *reply) {
				r.holdsTag = r.holdsTag || holdsTag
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
	} else {
		err = s.syncCoordinator()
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
