package session

import (
	"bytes"
	"fmt"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/direct"
	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// directReply passes a worker's reply on to the client, with the coordinator's description of its columns.
type directReply struct {
	client *wire.Conn
	// parsed, bound and described say which messages the client has sent. A Query gets a description only if there are columns.
	parsed, bound, described bool
	formats                  []int16
	columns                  []pgproto3.FieldDescription

	announced bool
	// tag is the body of the CommandComplete, which the client gets only once the statement is known to have succeeded.
	tag []byte
	// broken says that the client has been sent half a message.
	broken error
}

func (r *directReply) Began() bool { return r.announced }

func (r *directReply) announceParse() {
	if r.parsed {
		r.client.SendBody(wire.ParseComplete, nil)
	}
	r.parsed = false
}

// announce sends what comes before the rows.
func (r *directReply) announce() {
	r.announceParse()
	if r.announced = true; r.bound {
		r.client.SendBody(wire.BindComplete, nil)
	}
	if len(r.formats) > 0 && r.columns != nil {
		r.columns = append([]pgproto3.FieldDescription{}, r.columns...)
		for i := range r.columns {
			r.columns[i].Format = direct.FormatAt(r.formats, i)
		}
	}
	if r.described || !r.bound && r.columns != nil {
		describeColumns(r.client, r.columns)
	}
}

func describeColumns(client *wire.Conn, columns []pgproto3.FieldDescription) {
	if columns == nil {
		client.SendBody(wire.NoData, nil)
	} else {
		client.Send(&pgproto3.RowDescription{Fields: columns})
	}
}

func (r *directReply) Receive(from *wire.Conn, h wire.Header) error {
	switch h.Type {
	case wire.ParseComplete, wire.CloseComplete:
		return from.Skip(h)
	case wire.BindComplete:
		r.announce()
		return from.Skip(h)
	case wire.CommandComplete:
		tag, err := from.Body(h, wire.SmallLimit)
		r.tag = append(r.tag[:0], tag...)
		return err
	}
	err := from.CopyTo(r.client, h)
	if err != nil {
		r.broken = fmt.Errorf("pass on a worker's reply: %w", err)
	}
	return err
}

// complete sends the tag, unless the statement has failed or its portal is only suspended.
func (r *directReply) complete(err error) {
	if err == nil && len(r.tag) > 0 {
		r.client.SendBody(wire.CommandComplete, r.tag)
	}
}

// tagForNoRows returns the tag with a count of zero.
func (r *directReply) tagForNoRows() []byte {
	return append(bytes.Clone(r.tag[:bytes.LastIndexByte(r.tag, ' ')+1]), '0', 0)
}
