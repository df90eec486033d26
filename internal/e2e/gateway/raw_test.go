package gateway

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// rawClient sends any message, and describes each that it gets.
type rawClient struct {
	*pgproto3.Frontend
	conn net.Conn
	key  pgproto3.CancelRequest
	t    *testing.T
	// sent, if set, says what it waits for an answer to.
	sent string
}

func dialRaw(t *testing.T, url string) *rawClient {
	t.Helper()
	conn := connect(t, url)
	if err := conn.SyncConn(t.Context()); err != nil {
		t.Fatal(err)
	}
	bare, err := conn.Hijack()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = bare.Conn.Close() })
	return &rawClient{Frontend: bare.Frontend, conn: bare.Conn, key: pgproto3.CancelRequest{ProcessID: bare.PID, SecretKey: bare.SecretKey}, t: t}
}

func (c *rawClient) send(messages ...pgproto3.FrontendMessage) {
	c.t.Helper()
	for _, message := range messages {
		c.Send(message)
	}
	if err := c.Flush(); err != nil {
		c.t.Fatal(err)
	}
}

// receive returns the next message, and a line that says all of it that two databases can have in common.
func (c *rawClient) receive() (pgproto3.BackendMessage, string) {
	c.t.Helper()
	_ = c.conn.SetReadDeadline(time.Now().Add(rig.Patience)) // the read reports a closed connection
	message, err := c.Receive()
	if err != nil {
		c.t.Fatalf("%s\n%v", c.sent, err)
	}
	switch m := message.(type) {
	case *pgproto3.RowDescription:
		var columns []string
		for _, f := range m.Fields {
			columns = append(columns, fmt.Sprintf("%s:%d/%d", f.Name, builtIn(f.DataTypeOID), f.Format))
		}
		return m, "columns " + strings.Join(columns, " ")
	case *pgproto3.ParameterDescription:
		var types []uint32
		for _, oid := range m.ParameterOIDs {
			types = append(types, builtIn(oid))
		}
		return m, fmt.Sprint("parameters ", types)
	case *pgproto3.DataRow:
		var values []string
		for _, value := range m.Values {
			if values = append(values, fmt.Sprintf("%q", value)); value == nil {
				values[len(values)-1] = "NULL"
			}
		}
		return m, "row " + strings.Join(values, " ")
	case *pgproto3.ErrorResponse:
		return m, describeError(m)
	case *pgproto3.NoticeResponse:
		return m, describeError((*pgproto3.ErrorResponse)(m))
	case *pgproto3.NotificationResponse:
		return m, "notification " + m.Channel + " " + m.Payload
	case *pgproto3.CommandComplete:
		return m, "tag " + string(m.CommandTag)
	case *pgproto3.CopyData:
		return m, fmt.Sprintf("data %q", m.Data)
	case *pgproto3.ReadyForQuery:
		return m, "ready " + string(m.TxStatus)
	}
	return message, strings.TrimPrefix(fmt.Sprintf("%T %v", message, message), "*pgproto3.")
}

func builtIn(oid uint32) uint32 {
	const firstNormalOID = 16384
	if oid >= firstNormalOID {
		return 0
	}
	return oid
}

func describeError(e *pgproto3.ErrorResponse) string {
	return fmt.Sprintf("%s %s %s | detail %q hint %q at %d in %q | schema %q table %q column %q type %q constraint %q", e.Severity, e.Code, e.Message,
		e.Detail, e.Hint, e.Position, e.Where, e.SchemaName, e.TableName, e.ColumnName, e.DataTypeName, e.ConstraintName)
}

// answer reads up to ReadyForQuery. A COPY FROM gets the given data, and then the given messages.
func (c *rawClient) answer(data string, afterCopy ...pgproto3.FrontendMessage) (lines []string) {
	c.t.Helper()
	var unasked []string
	for {
		message, line := c.receive()
		switch message.(type) {
		case *pgproto3.ReadyForQuery:
			return append(append(lines, unasked...), line)
		case *pgproto3.ParameterStatus, *pgproto3.NotificationResponse:
			unasked = append(unasked, line) // these may come at any time
		case *pgproto3.CopyInResponse:
			c.send(append([]pgproto3.FrontendMessage{&pgproto3.CopyData{Data: []byte(data)}, &pgproto3.CopyDone{}}, afterCopy...)...)
			lines = append(lines, line)
		default:
			lines = append(lines, line)
		}
	}
}

func sendCancel(t *testing.T, address string, request *pgproto3.CancelRequest) {
	t.Helper()
	if err := wire.Cancel(t.Context(), request, cluster.Endpoint{Network: "tcp", Address: address}); err != nil {
		t.Fatal(err)
	}
}
