package session

import (
	"bytes"
	"errors"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// A session reads no reply while it writes. So it awaits its replies before they could fill the socket's buffers.
const (
	mostAwaited      = 32
	mostAwaitedBytes = 32 << 10
)

// replies is what the coordinator has been sent and has yet to answer.
type replies struct {
	awaited      []*reply
	awaitedBytes int
	// status is the state of the transaction, as of the last ReadyForQuery.
	status byte
	// synced says that nothing has been sent since that. Otherwise an idle session is in an implicit transaction.
	synced bool
	// started says that a portal has been bound since that.
	started bool
	// heldTag is a CommandComplete that the client gets only once the commit is done.
	heldTag []byte
	// stopCopy ends the passing on of a COPY's data. It is nil outside a COPY FROM.
	stopCopy func() error
}

// reply says what to do with the answer to one message.
type reply struct {
	to byte
	// own says that the answer is not for the client, apart from its notices and an error.
	own bool
	// editNotice, if set, is given each notice, and says whether the client gets it.
	editNotice func(*pgproto3.NoticeResponse) (keep bool)
	// forQuery says that the client has sent a Query, which has no NoData for an answer.
	forQuery bool
	holdsTag bool
	// editError, if set, is given the message's error. undo is called if the message has failed or was skipped.
	editError func(*wire.Error)
	undo      func()

	// row, parameterTypes and columns are filled in from the answer to an own message.
	row            [][]byte
	parameterTypes []uint32
	columns        []pgproto3.FieldDescription
}

func (r *reply) endsWithReady() bool {
	return r.to == wire.Sync || r.to == wire.Query || r.to == wire.FunctionCall
}

// await notes that a message has been sent.
func (s *Session) await(r *reply) *reply {
	s.awaited, s.synced, s.started = append(s.awaited, r), false, s.started || r.to == wire.Bind
	return r
}

// forward sends one of the client's messages as it is.
func (s *Session) forward(message byte, body []byte) *reply {
	s.tellCoordinator()
	s.coordinator.SendBody(message, body)
	s.awaitedBytes += len(body)
	return s.await(&reply{to: message})
}

// send sends a message of the gateway's own.
func (s *Session) send(to byte, message pgproto3.Message) *reply {
	s.tellCoordinator()
	s.coordinator.Send(message)
	return s.await(&reply{to: to, own: true})
}

func (s *Session) sendSync() { s.send(wire.Sync, &pgproto3.Sync{}) }

func (s *Session) mustDrainBefore(length int) bool {
	return len(s.awaited) >= mostAwaited || s.awaitedBytes+length > mostAwaitedBytes
}

// drain reads all replies that are awaited. If a message has failed, it returns that error,
// which the client has not been sent yet. The coordinator is then synced.
func (s *Session) drain() (err error) {
	if len(s.awaited) == 0 {
		return nil
	}
	if !s.awaited[len(s.awaited)-1].endsWithReady() {
		s.coordinator.Send(&pgproto3.Flush{})
	}
	s.awaitedBytes = 0
	s.workers.HeardCoordinator()
	var failure *wire.Error
	for err = s.coordinator.Flush(); err == nil && len(s.awaited) > 0; {
		var h wire.Header
		if h, err = s.coordinator.Next(); err == nil && h.Type == wire.ErrorResponse {
			failure, err = s.receiveError(h)
		} else if err == nil {
			err = s.receive(h)
		}
	}
	if err = errors.Join(s.endCopy(), err); err != nil || failure == nil {
		return err
	}
	return failure
}

// receiveError reads an error, and skips what the coordinator skips after it.
func (s *Session) receiveError(h wire.Header) (*wire.Error, error) {
	failure, err := s.coordinator.ReadError(h)
	if err != nil {
		return nil, err
	}
	if failure.Fatal() {
		return nil, failure
	}
	if s.deadlocked.Swap(false) && failure.Code == pgerrcode.QueryCanceled {
		failure = deadlockError()
	}
	s.workers.Restore(failure)
	failed := s.awaited[0]
	if failed.editError != nil {
		failed.editError(failure)
	}
	if err := s.endCopy(); err != nil || failed.endsWithReady() {
		return failure, err
	}
	sync := slices.IndexFunc(s.awaited, func(r *reply) bool { return r.to == wire.Sync })
	if sync < 0 {
		sync = len(s.awaited)
		s.sendSync()
	}
	for _, skipped := range slices.Backward(s.awaited[:sync]) {
		if skipped.undo != nil {
			skipped.undo()
		}
	}
	s.awaited = s.awaited[sync:]
	return failure, s.coordinator.Flush()
}

// lastMessages holds, for each message of the extended protocol, those that can end its answer.
var lastMessages = map[byte][]byte{
	wire.Parse: {wire.ParseComplete}, wire.Bind: {wire.BindComplete}, wire.Close: {wire.CloseComplete},
	wire.Describe: {wire.RowDescription, wire.NoData}, wire.Execute: {wire.CommandComplete, wire.EmptyQueryResponse, wire.PortalSuspended},
}

func (s *Session) receive(h wire.Header) (err error) {
	r := s.awaited[0]
	if h.Type == wire.ReadyForQuery || h.Type != wire.DataRow && slices.Contains(lastMessages[r.to], h.Type) {
		s.awaited = s.awaited[1:]
	}
	switch {
	case h.Type == wire.ReadyForQuery:
		return s.readStatus(h)
	case h.Type == wire.NoticeResponse && r.editNotice != nil:
		var notice pgproto3.NoticeResponse
		if err = s.coordinator.Decode(h, wire.ServerLimit, &notice); err == nil && r.editNotice(&notice) {
			s.client.Send(&notice)
		}
		return err
	case h.Type == wire.NoticeResponse, h.Type == wire.NotificationResponse, h.Type == wire.ParameterStatus:
		err = s.relay(h)
		if h.Type == wire.NoticeResponse {
			_ = s.client.Flush() // a client that has gone must not interrupt its commit
		}
		return err
	case r.own:
		return s.receiveOwn(r, h)
	case h.Type == wire.NoData && r.forQuery:
		return s.coordinator.Skip(h)
	case h.Type == wire.CommandComplete && r.holdsTag:
		tag, err := s.coordinator.Body(h, wire.SmallLimit)
		s.heldTag = bytes.Clone(tag)
		return err
	case h.Type == wire.CopyInResponse:
		return s.startCopy(h)
	}
	return s.coordinator.CopyTo(s.client, h)
}

func (s *Session) receiveOwn(r *reply, h wire.Header) (err error) {
	switch h.Type {
	case wire.DataRow:
		var row pgproto3.DataRow
		err = s.coordinator.Decode(h, wire.ServerLimit, &row)
		for _, value := range row.Values {
			r.row = append(r.row, bytes.Clone(value))
		}
	case wire.ParameterDescription:
		var description pgproto3.ParameterDescription
		err = s.coordinator.Decode(h, wire.ServerLimit, &description)
		r.parameterTypes = description.ParameterOIDs
	case wire.RowDescription:
		var description pgproto3.RowDescription
		err = s.coordinator.Decode(h, wire.ServerLimit, &description)
		r.columns = make([]pgproto3.FieldDescription, len(description.Fields))
		for i, column := range description.Fields {
			column.Name = bytes.Clone(column.Name)
			r.columns[i] = column
		}
	default:
		err = s.coordinator.Skip(h)
	}
	return err
}

func (s *Session) readStatus(h wire.Header) error {
	var ready pgproto3.ReadyForQuery
	err := s.coordinator.Decode(h, wire.SmallLimit, &ready)
	s.status, s.synced, s.started = ready.TxStatus, len(s.awaited) == 0, false
	return err
}

// relay passes on a message that answers nothing.
func (s *Session) relay(h wire.Header) error {
	if h.Type == wire.ParameterStatus {
		var parameter pgproto3.ParameterStatus
		err := s.coordinator.Decode(h, wire.ServerLimit, &parameter)
		s.parameters[parameter.Name] = parameter.Value
		s.client.Send(&parameter)
		return err
	}
	body, err := s.coordinator.Body(h, wire.ServerLimit)
	if err == nil {
		s.client.SendBody(h.Type, body)
	}
	return err
}

// releaseTag sends the CommandComplete that has been held back, unless there is an error, which it returns.
func (s *Session) releaseTag(err error) error {
	if err == nil && s.heldTag != nil {
		s.client.SendBody(wire.CommandComplete, s.heldTag)
	}
	s.heldTag = nil
	return err
}

// startCopy passes the client's data on while the session goes on reading, since the coordinator may send notices or an error meanwhile.
func (s *Session) startCopy(h wire.Header) error {
	if err := errors.Join(s.endCopy(), s.coordinator.CopyTo(s.client, h), s.client.Flush()); err != nil {
		return err
	}
	extended := s.awaited[0].to == wire.Execute
	s.stopCopy = s.client.Watch(func(h wire.Header) error {
		switch h.Type {
		case wire.Flush, wire.Sync:
			return s.client.Skip(h) // as PostgreSQL does
		case wire.CopyData, wire.CopyDone, wire.CopyFail:
		default:
			return wire.Violationf("unexpected message type 0x%02X during COPY from stdin", h.Type)
		}
		if err := s.client.CopyTo(s.coordinator, h); err != nil || h.Type == wire.CopyData && s.client.Arrived() == wire.CopyData {
			return err
		}
		if h.Type != wire.CopyData && extended {
			s.coordinator.Send(&pgproto3.Flush{}) // the first one was ignored
		}
		if err := s.coordinator.Flush(); err != nil || h.Type == wire.CopyData {
			return err
		}
		return wire.ErrWatchDone
	}, s.coordinator.Interrupt)
	return nil
}

func (s *Session) endCopy() error {
	stop := s.stopCopy
	if s.stopCopy = nil; stop == nil {
		return nil
	}
	return stop()
}
