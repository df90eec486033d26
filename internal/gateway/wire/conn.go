// Package wire frames PostgreSQL's protocol. Package pgproto3 encodes and decodes the messages that a
// gateway looks into; this one passes all others on without decoding them or holding them whole.
package wire

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	bufferBytes = 8 << 10
	headerBytes = 5
	// ServerLimit is the longest message that PostgreSQL accepts.
	ServerLimit = 1<<30 - 1
	// SmallLimit bounds a message that holds neither SQL nor values.
	SmallLimit = 64 << 10
)

// Header is the start of a message.
type Header struct {
	Type byte
	// Length counts the bytes that follow.
	Length int
}

// Append appends the header as it is sent.
func (h Header) Append(buffer []byte) []byte {
	return binary.BigEndian.AppendUint32(append(buffer, h.Type), uint32(h.Length+4))
}

// Conn is one end of a connection. One goroutine may read while another writes. Writes are
// buffered, and the first one that fails is reported by Flush.
type Conn struct {
	net.Conn
	reader *bufio.Reader
	writer *bufio.Writer
	failed error
	// header is where CopyTo encodes one.
	header [headerBytes]byte
}

// NewConn frames a connection on which the startup packet has been exchanged.
func NewConn(conn net.Conn) *Conn {
	return &Conn{Conn: conn, reader: bufio.NewReaderSize(conn, bufferBytes), writer: bufio.NewWriterSize(conn, bufferBytes)}
}

// Encrypted reports whether the connection uses TLS.
func (c *Conn) Encrypted() bool {
	_, encrypted := c.Conn.(*tls.Conn)
	return encrypted
}

// Next reads a header. The caller must then consume the body with Body, CopyTo or Skip.
func (c *Conn) Next() (Header, error) {
	raw, err := c.reader.Peek(headerBytes)
	if err != nil {
		return Header{}, err
	}
	h := Header{Type: raw[0], Length: int(int32(binary.BigEndian.Uint32(raw[1:]))) - 4}
	if h.Length < 0 || h.Length > ServerLimit {
		return Header{}, Violationf("invalid message length")
	}
	_, err = c.reader.Discard(headerBytes)
	return h, err
}

// Arrived returns the type of the next message, if that has begun to arrive, and otherwise 0. It never waits.
func (c *Conn) Arrived() byte {
	if c.reader.Buffered() == 0 {
		return 0
	}
	next, _ := c.reader.Peek(1) // it is in the buffer
	return next[0]
}

// Await returns once the next message has begun to arrive.
func (c *Conn) Await() error {
	_, err := c.reader.Peek(1)
	return err
}

// AwaitFor is Await with a limit, and reports whether a message has come within it.
func (c *Conn) AwaitFor(limit time.Duration) (arrived bool, err error) {
	if c.Arrived() != 0 {
		return true, nil
	}
	if err := c.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return false, err
	}
	err = c.Await()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, c.SetReadDeadline(time.Time{})
	}
	return err == nil, errors.Join(err, c.SetReadDeadline(time.Time{}))
}

// Interrupt makes a read that waits, and every later one, fail.
func (c *Conn) Interrupt() { _ = c.SetReadDeadline(time.Unix(1, 0)) } // it fails only if reads do already

// Body reads a body of at most limit bytes. The result is valid until the next read.
func (c *Conn) Body(h Header, limit int) ([]byte, error) {
	if h.Length > limit {
		return nil, Fatalf(pgerrcode.ProgramLimitExceeded, "a message of %d bytes is longer than the gateway's limit of %d", h.Length, limit)
	}
	if h.Length <= bufferBytes {
		body, err := c.reader.Peek(h.Length)
		if err == nil {
			err = c.Skip(h)
		}
		return body, err
	}
	// The buffer grows as the bytes arrive, so a length alone takes no memory.
	var body bytes.Buffer
	_, err := io.CopyN(&body, c.reader, int64(h.Length))
	return body.Bytes(), err
}

// Decode reads a body into a message, which is valid until the next read.
func (c *Conn) Decode(h Header, limit int, message pgproto3.Message) error {
	body, err := c.Body(h, limit)
	if err == nil && message.Decode(body) != nil {
		return Violationf("invalid message format")
	}
	return err
}

// Skip discards a body.
func (c *Conn) Skip(h Header) error {
	_, err := c.reader.Discard(h.Length)
	return err
}

// CopyTo passes a message on, a buffer at a time.
func (c *Conn) CopyTo(w io.Writer, h Header) error {
	if _, err := w.Write(h.Append(c.header[:0])); err != nil {
		return err
	}
	for left := h.Length; left > 0; {
		if err := c.Await(); err != nil {
			return err
		}
		chunk, _ := c.reader.Peek(min(left, c.reader.Buffered())) // it is in the buffer
		if _, err := w.Write(chunk); err != nil {
			return err
		}
		discarded, _ := c.reader.Discard(len(chunk))
		left -= discarded
	}
	return nil
}

// Write buffers bytes that are whole messages, or will be with the writes that follow.
func (c *Conn) Write(p []byte) (int, error) { return c.writer.Write(p) }

// Send buffers messages.
func (c *Conn) Send(messages ...pgproto3.Message) {
	for _, message := range messages {
		encoded, err := message.Encode(c.writer.AvailableBuffer())
		if err == nil {
			_, err = c.writer.Write(encoded)
		}
		if c.failed == nil {
			c.failed = err
		}
	}
}

// SendBody buffers a message whose body has been read.
func (c *Conn) SendBody(kind byte, body []byte) {
	_, _ = c.writer.Write(Header{Type: kind, Length: len(body)}.Append(c.writer.AvailableBuffer())) // the writer keeps its error
	_, _ = c.writer.Write(body)
}

// Flush sends what is buffered.
func (c *Conn) Flush() error {
	if c.failed != nil {
		return c.failed
	}
	return c.writer.Flush()
}

// ErrWatchDone ends a watch without an error.
var ErrWatchDone = errors.New("the watch is done")

// Watch reads messages in a goroutine of its own, until stop is called or handle returns an error. It calls failed if it ends for
// an error. Stop never interrupts a message halfway, so the caller can go on reading where the watch has left off.
func (c *Conn) Watch(handle func(Header) error, failed func()) (stop func() error) {
	var handling sync.Mutex
	var stopped bool
	handleNext := func() error {
		err := c.Await()
		handling.Lock()
		defer handling.Unlock()
		if stopped {
			return ErrWatchDone
		}
		if err != nil {
			return err
		}
		h, err := c.Next()
		if err != nil {
			return err
		}
		return handle(h)
	}
	ended := make(chan error, 1)
	go func() {
		err := handleNext()
		for err == nil {
			err = handleNext()
		}
		if errors.Is(err, ErrWatchDone) {
			err = nil
		} else {
			failed()
		}
		ended <- err
	}()
	return sync.OnceValue(func() error {
		handling.Lock()
		stopped = true
		c.Interrupt()
		handling.Unlock()
		if err := <-ended; err != nil {
			return err
		}
		return c.SetReadDeadline(time.Time{})
	})
}
