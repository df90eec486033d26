package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	// spoolBytes is how much of a reply a Spool keeps in memory.
	spoolBytes = 1 << 20
	// keptBytes is how much memory it keeps from one reply to the next.
	keptBytes = 16 << 10
)

// Spool holds one reply, and moves a large one to a temporary file. Its zero value is empty.
type Spool struct {
	memory bytes.Buffer
	file   *os.File
}

func (s *Spool) Write(p []byte) (int, error) {
	if s.memory.Len()+len(p) > spoolBytes {
		if err := s.spill(); err != nil {
			return 0, fmt.Errorf("keep a large reply in a temporary file: %w", err)
		}
	}
	return s.memory.Write(p)
}

func (s *Spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "shardhelm-reply-"); err != nil {
			return err
		}
		// Without a name, the file goes away even if the gateway is killed.
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	_, err = s.memory.WriteTo(s.file)
	return err
}

// WriteTo writes the reply out, and empties the spool.
func (s *Spool) WriteTo(w io.Writer) (written int64, err error) {
	defer s.Reset()
	if s.file != nil {
		if _, err = s.file.Seek(0, io.SeekStart); err == nil {
			written, err = io.Copy(w, s.file)
		}
	}
	rest, failed := s.memory.WriteTo(w)
	return written + rest, errors.Join(err, failed)
}

// Reset empties the spool.
func (s *Spool) Reset() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed any more
		s.file = nil
	}
	if s.memory.Reset(); s.memory.Cap() > keptBytes {
		s.memory = bytes.Buffer{}
	}
}

// Receive adds a message of a reply. It drops a notice, as postgres_fdw would.
func (s *Spool) Receive(from *Conn, h Header) error {
	if h.Type == NoticeResponse {
		return from.Skip(h)
	}
	return from.CopyTo(s, h)
}
