package remote

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

func errCanceled() *wire.Error {
	return wire.Errorf(pgerrcode.QueryCanceled, "canceling statement due to user request")
}

// Link is one connection from the client's session on the coordinator, which believes that it leads to a worker.
type Link struct {
	t      *Transaction
	branch *branch
	reply  wire.Spool
}

// Attach returns a new link to a worker. It takes the place of any earlier one, which the coordinator has given up.
func (t *Transaction) Attach(worker topology.NodeID) *Link {
	b := t.branchOn(worker)
	t.mu.Lock()
	for r := range t.requests {
		if r.link != nil && r.link.branch == b {
			r.cancel(errCanceled())
		}
	}
	t.mu.Unlock()

	b.mu.Lock()
	defer b.mu.Unlock()
	b.abandonLink()
	b.link = &Link{t: t, branch: b}
	return b.link
}

// LinkState says whether the gateway has ever had the session's link to a worker, and whether that link is in a transaction.
func (t *Transaction) LinkState(worker topology.NodeID) (attached, inTransaction bool) {
	t.mu.Lock()
	b := t.branches[worker]
	t.mu.Unlock()
	if b == nil {
		return false, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.link != nil, b.open
}

// Cancel cancels the request that is under way, if any. It may be called from any goroutine.
func (l *Link) Cancel() { l.t.cancelFrom(l) }

// CancelDirect does so for a request that comes from no link.
func (t *Transaction) CancelDirect() { t.cancelFrom(nil) }

func (t *Transaction) cancelFrom(link *Link) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for r := range t.requests {
		if r.link == link {
			r.cancel(errCanceled())
		}
	}
}

// Serve answers the link's requests until its connection or the client's session ends.
func (l *Link) Serve(conn *wire.Conn) error {
	defer context.AfterFunc(l.t.ctx, func() { _ = conn.Close() })()
	defer l.detach()
	for {
		r, err := readRequest(conn)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		// The reply is taken off the worker whole. postgres_fdw may leave one unread for as long as it likes.
		status, err := l.answer(r)
		if failure := wire.StatementError(err); failure != nil {
			l.t.noteFailure(l.branch.worker, failure)
			l.reply.Reset()
			conn.Send(&failure.ErrorResponse)
		} else if err != nil {
			return err
		}
		if _, err := l.reply.WriteTo(conn); err != nil {
			return err
		}
		conn.Send(&pgproto3.ReadyForQuery{TxStatus: status})
		if err := conn.Flush(); err != nil {
			return err
		}
	}
}

func (l *Link) detach() {
	l.reply.Reset()
	b := l.branch
	b.mu.Lock()
	defer b.mu.Unlock()
	// Only the coordinator's answer says what must become of a prepared transaction.
	if b.link == l && b.gid == "" {
		b.abandonLink()
	}
}

var errReplaced = errors.New("a newer link has taken this one's place")

func (l *Link) answer(r linkRequest) (status byte, err error) {
	ctx, done := l.t.track(l)
	defer done()
	l.t.used.Store(true)
	if r.simple && r.sql == "COMMIT TRANSACTION" {
		if err := l.t.commitLinks(ctx, l); err != nil {
			return wire.Idle, err
		}
		return wire.Idle, l.complete("COMMIT")
	}
	b := l.branch
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.link != l {
		return 0, errReplaced
	}
	if err = l.dispatch(ctx, r); b.open {
		return wire.InTransaction, err
	}
	return wire.Idle, err
}

// dispatch answers what postgres_fdw says about its own session and transaction, and passes the rest on.
func (l *Link) dispatch(ctx context.Context, r linkRequest) (err error) {
	b := l.branch
	verb, rest, _ := strings.Cut(r.sql, " ")
	switch {
	case !r.simple:
		return b.forward(ctx, r, &l.reply)
	case verb == "SET", r.sql == "DEALLOCATE ALL":
		// Every pooled connection has the settings already, and loses its prepared statements as it is released.
	case verb == "START":
		b.begin(strings.Contains(rest, "SERIALIZABLE"))
	case verb == "ABORT":
		b.abort()
	case verb == "SAVEPOINT":
		b.depth = savepointDepth(r.sql)
	case verb == "RELEASE", verb == "ROLLBACK":
		err = b.endSavepoint(ctx, r.sql, verb == "ROLLBACK")
	case verb == "CLOSE":
		err = b.closeCursor(ctx, rest)
	case verb == "DEALLOCATE":
		err = b.deallocate(ctx, rest)
	case verb == "FETCH" && b.finished[lastWord(rest)]:
		// The statement has ended before its last asynchronous FETCH got here. Nothing reads these rows.
		err = l.send(&pgproto3.RowDescription{})
	default:
		return b.forward(ctx, r, &l.reply)
	}
	if err != nil {
		return err
	}
	return l.complete(verb)
}

func (l *Link) complete(tag string) error {
	return l.send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
}

func (l *Link) send(message pgproto3.Message) error {
	encoded, err := message.Encode(nil)
	if err == nil {
		_, err = l.reply.Write(encoded)
	}
	return err
}

// linkRequest is the messages that a link sends before it waits for a reply.
type linkRequest struct {
	// sql is that of its Query, if it is simple, or else of its Parse. A request with neither runs a prepared statement.
	sql    string
	simple bool
	// runs says that it does more than prepare a statement, and writes that its SQL writes or locks rows.
	runs, writes bool
	// statement names the statement that it prepares or runs.
	statement     string
	parameterOIDs []uint32
	// rest holds the messages after the Parse, as they were sent.
	rest []byte
	// bind is the body of the Bind among them.
	bind []byte
}

func readRequest(conn *wire.Conn) (r linkRequest, err error) {
	for {
		h, err := conn.Next()
		if err != nil {
			return r, err
		}
		switch first := r.sql == "" && r.rest == nil; {
		case h.Type == wire.Terminate:
			return r, io.EOF
		case h.Type == wire.Query && first:
			var query pgproto3.Query
			err := conn.Decode(h, wire.ServerLimit, &query)
			return linkRequest{sql: query.String, simple: true, runs: true, writes: writes(query.String)}, err
		case h.Type == wire.Parse && first:
			var parse pgproto3.Parse
			if err := conn.Decode(h, wire.ServerLimit, &parse); err != nil {
				return r, err
			}
			r.sql, r.statement, r.parameterOIDs, r.writes = parse.Query, parse.Name, parse.ParameterOIDs, writes(parse.Query)
		case h.Type == wire.Bind && r.rest == nil, h.Type == wire.Describe, h.Type == wire.Execute, h.Type == wire.Sync:
			body, err := conn.Body(h, wire.ServerLimit-len(r.rest))
			if err != nil {
				return r, err
			}
			if r.rest = append(h.Append(r.rest), body...); h.Type == wire.Bind {
				r.statement, r.runs, r.bind = boundStatement(body), true, r.rest[len(r.rest)-len(body):]
			} else if h.Type == wire.Sync {
				return r, nil
			}
		default:
			return r, wire.Violationf("a link has sent a message of type %q, which postgres_fdw does not send there", h.Type)
		}
	}
}

// boundStatement returns the second of the two names with which a Bind starts.
func boundStatement(body []byte) string {
	_, rest, _ := strings.Cut(string(body[:min(len(body), 256)]), "\x00")
	name, _, _ := strings.Cut(rest, "\x00")
	return name
}

func (r linkRequest) sendTo(conn *wire.Conn) {
	if r.simple {
		conn.Send(&pgproto3.Query{String: r.sql})
	} else if r.sql != "" {
		conn.Send(&pgproto3.Parse{Name: r.statement, Query: r.sql, ParameterOIDs: r.parameterOIDs})
	}
	_, _ = conn.Write(r.rest) // the connection keeps its error
}
