package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"pgregory.net/rapid"
)

// recorded is a peer that has sent some bytes and left.
type recorded struct {
	net.Conn
	sent     io.Reader
	answered bytes.Buffer
}

func (r *recorded) Read(p []byte) (int, error)  { return r.sent.Read(p) }
func (r *recorded) Write(p []byte) (int, error) { return r.answered.Write(p) }
func (r *recorded) SetDeadline(time.Time) error { return nil }

func encode(t testing.TB, messages ...pgproto3.Message) (stream []byte) {
	for _, message := range messages {
		var err error
		if stream, err = message.Encode(stream); err != nil {
			t.Fatal(err)
		}
	}
	return stream
}

func TestAcceptLeavesTheMinorVersionToTheServer(t *testing.T) {
	const future = 3<<16 | 9999
	peer := &recorded{sent: bytes.NewReader(encode(t,
		&pgproto3.GSSEncRequest{}, &pgproto3.SSLRequest{}, &pgproto3.StartupMessage{ProtocolVersion: future, Parameters: map[string]string{"user": "u"}}))}
	opening, _, err := Accept(t.Context(), peer, nil)
	if err != nil || opening.Startup.ProtocolVersion != future || opening.Startup.Parameters["user"] != "u" || peer.answered.String() != "NN" {
		t.Errorf("Accept gave %+v, %v, and answered %q", opening.Startup, err, peer.answered.String())
	}
}

func FuzzMessages(f *testing.F) {
	startup := encode(f, &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": "u"}})
	f.Add(append(startup, encode(f, &pgproto3.Query{String: "SELECT 1"}, &pgproto3.CopyData{Data: make([]byte, 20_000)}, &pgproto3.Sync{})...))
	f.Add(append(startup, "Q\x3f\xff\xff\xffshort"...))
	f.Add(encode(f, &pgproto3.CancelRequest{ProcessID: 1, SecretKey: []byte("1234")}))
	f.Add([]byte("\x00\x00\x00\x08\x00\x03\x00\x00"))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		opening, conn, err := Accept(t.Context(), &recorded{sent: bytes.NewReader(stream)}, nil)
		if err == nil && (opening.Startup == nil) == (opening.Cancel == nil) {
			t.Fatalf("the connection asks for %+v", opening)
		}
		var passed bytes.Buffer
		for err == nil {
			var h Header
			if h, err = conn.Next(); err == nil {
				err = conn.CopyTo(&passed, h)
			}
		}
		if !bytes.Contains(stream, passed.Bytes()) {
			t.Errorf("it has passed on %q", passed.Bytes())
		}
	})
}

func TestBodyRefusesALongMessageUnread(t *testing.T) {
	conn := NewConn(&recorded{sent: bytes.NewReader(nil)})
	_, err := conn.Body(Header{Type: Query, Length: 11}, 10)
	if refusal, ok := errors.AsType[*Error](err); !ok || !refusal.Fatal() {
		t.Errorf("Body gave %v, want a fatal error", err)
	}
}

func TestWatchStopsBetweenMessages(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	conn, begun := NewConn(near), make(chan bool)
	var watched bytes.Buffer
	stop := conn.Watch(func(h Header) error {
		begun <- true
		if err := conn.CopyTo(&watched, h); err != nil {
			return err
		}
		return ErrWatchDone
	}, func() { t.Error("the watch has failed") })
	first := encode(t, &pgproto3.CopyData{Data: []byte("two halves")})
	_, _ = far.Write(first[:8])
	<-begun
	stopped := make(chan error)
	go func() { stopped <- stop() }()
	_, _ = far.Write(append(first[8:len(first):len(first)], encode(t, &pgproto3.Sync{})...))
	if err := <-stopped; err != nil || !bytes.Equal(watched.Bytes(), first) {
		t.Fatalf("the watch has read %q, and ended with %v", watched.Bytes(), err)
	}
	if h, err := conn.Next(); err != nil || h.Type != Sync {
		t.Errorf("the next message is %+v, %v", h, err)
	}
}

func TestSpoolGivesBackWhatItGot(t *testing.T) {
	var spool Spool
	rapid.Check(t, func(t *rapid.T) {
		var want, got bytes.Buffer
		for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 5000, spoolBytes / 2}), 0, 5).Draw(t, "writes") {
			if _, err := io.MultiWriter(&spool, &want).Write(bytes.Repeat([]byte{byte(i)}, size)); err != nil || spool.memory.Len() > spoolBytes {
				t.Fatalf("it holds %d bytes in memory: %v", spool.memory.Len(), err)
			}
		}
		if _, err := spool.WriteTo(&got); err != nil || !bytes.Equal(got.Bytes(), want.Bytes()) {
			t.Fatalf("it gave back %d of %d bytes: %v", got.Len(), want.Len(), err)
		}
	})
}
