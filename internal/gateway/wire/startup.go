package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster"
)

// The codes that stand in the place of a protocol version.
const (
	cancelRequestCode = 80877102
	sslRequestCode    = 80877103
	gssRequestCode    = 80877104
)

const (
	// SignInLimit is how long a connection may take until its session is ready.
	SignInLimit = time.Minute
	// startupLimit is PostgreSQL's own limit for a startup packet.
	startupLimit = 10_000
	dialLimit    = 5 * time.Second
	// tlsHandshake is the first byte from a client that starts TLS without asking.
	tlsHandshake = 0x16
)

// Opening is what a new connection asks for: either a session or a cancel.
type Opening struct {
	Startup *pgproto3.StartupMessage
	Cancel  *pgproto3.CancelRequest
}

// Accept negotiates TLS, if there is a configuration, and reads the startup packet. It returns a connection even
// with an error, so that the peer can be told. Nothing is read ahead, since bytes from before TLS must not pass for encrypted ones.
func Accept(ctx context.Context, raw net.Conn, secure *tls.Config) (Opening, *Conn, error) {
	if err := raw.SetDeadline(time.Now().Add(SignInLimit)); err != nil {
		return Opening{}, NewConn(raw), err
	}
	conn, encrypted := raw, false
	// A client may ask for GSSAPI and for TLS before it sends its packet.
	for range 3 {
		var length [4]byte
		if _, err := io.ReadFull(conn, length[:]); err != nil {
			return Opening{}, NewConn(conn), err
		}
		var err error
		var packet []byte
		if length[0] == tlsHandshake && secure != nil && !encrypted {
			conn, encrypted = tls.Server(&replayed{conn, io.MultiReader(bytes.NewReader(length[:]), conn)}, secure), true
		} else if packet, err = readPacket(conn, binary.BigEndian.Uint32(length[:])); err != nil {
			return Opening{}, NewConn(conn), err
		} else if code := binary.BigEndian.Uint32(packet); code == sslRequestCode && secure != nil && !encrypted {
			_, err = conn.Write([]byte{'S'})
			conn, encrypted = tls.Server(conn, secure), true
		} else if code == sslRequestCode || code == gssRequestCode {
			_, err = conn.Write([]byte{'N'})
		} else {
			opening, err := decodeOpening(code, packet)
			return opening, NewConn(conn), err
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return Opening{}, NewConn(conn), err
		}
	}
	return Opening{}, NewConn(conn), Violationf("too many requests for encryption")
}

// replayed is a connection whose first bytes are read a second time.
type replayed struct {
	net.Conn
	from io.Reader
}

func (r *replayed) Read(p []byte) (int, error) { return r.from.Read(p) }

func readPacket(conn net.Conn, length uint32) ([]byte, error) {
	if length < 8 || length > startupLimit {
		return nil, Violationf("invalid length of startup packet")
	}
	packet := make([]byte, length-4)
	_, err := io.ReadFull(conn, packet)
	return packet, err
}

func decodeOpening(code uint32, packet []byte) (Opening, error) {
	if code == cancelRequestCode {
		var cancel pgproto3.CancelRequest
		return Opening{Cancel: &cancel}, cancel.Decode(packet)
	}
	if code>>16 != 3 {
		return Opening{}, Fatalf(pgerrcode.FeatureNotSupported, "unsupported frontend protocol %d.%d: the gateway supports 3.0 and later", code>>16, code&0xffff)
	}
	// The decoder accepts only the minor versions that it knows, but those are for the coordinator to negotiate.
	binary.BigEndian.PutUint32(packet, pgproto3.ProtocolVersion30)
	var startup pgproto3.StartupMessage
	if startup.Decode(packet) != nil {
		return Opening{}, Violationf("invalid startup packet layout")
	}
	startup.ProtocolVersion = code
	return Opening{Startup: &startup}, nil
}

// Dial connects to the first endpoint that answers, and returns that too. The caller sends the startup packet.
func Dial(ctx context.Context, endpoints ...cluster.Endpoint) (conn *Conn, reached cluster.Endpoint, err error) {
	for _, reached = range endpoints {
		if conn, err = dial(ctx, reached); err == nil {
			break
		}
	}
	return conn, reached, err
}

func dial(ctx context.Context, endpoint cluster.Endpoint) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, endpoint.Network, endpoint.Address)
	if err != nil {
		return nil, err
	}
	if endpoint.TLS == nil {
		return NewConn(conn), nil
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, err := startTLS(ctx, conn, endpoint.TLS)
	if !stop() || err != nil {
		_ = conn.Close()
		return nil, errors.Join(err, ctx.Err())
	}
	return NewConn(secured), nil
}

func startTLS(ctx context.Context, conn net.Conn, config *tls.Config) (net.Conn, error) {
	request, err := new(pgproto3.SSLRequest).Encode(nil)
	if err == nil {
		_, err = conn.Write(request)
	}
	var answer [1]byte
	if err == nil {
		_, err = io.ReadFull(conn, answer[:])
	}
	if err != nil {
		return nil, err
	}
	if answer[0] != 'S' {
		return nil, errors.New("the server does not accept TLS")
	}
	secured := tls.Client(conn, config)
	return secured, secured.HandshakeContext(ctx)
}

// Cancel sends a cancel request, and returns once the server has acted on it.
func Cancel(ctx context.Context, request *pgproto3.CancelRequest, endpoints ...cluster.Endpoint) error {
	conn, _, err := Dial(ctx, endpoints...)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Interrupt)()
	conn.Send(request)
	if err := conn.Flush(); err != nil {
		return err
	}
	// The server answers by closing the connection.
	if _, err := conn.AwaitFor(dialLimit); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// SCRAM names the one SASL mechanism that a gateway speaks itself.
const SCRAM = "SCRAM-SHA-256"

// Ask sends a request for credentials, and reads the client's answer.
func (c *Conn) Ask(question, answer pgproto3.Message) error {
	c.Send(question)
	if err := c.Flush(); err != nil {
		return err
	}
	h, err := c.Next()
	if err != nil {
		return err
	}
	if h.Type != Password {
		return Violationf("expected a password response, got message type %d", h.Type)
	}
	return c.Decode(h, SmallLimit, answer)
}
