package cluster

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"io"
)

const (
	// bulkReadBytes spares a copy most of the system calls that the driver's own 8 kB buffer would cost it.
	bulkReadBytes = 128 << 10
	// A message starts with its type, and a length that leaves the type out.
	headerBytes = 5
	copyData    = 'd'
)

// bulkReader hands a server's messages to the driver, one at a time. During a COPY it takes
// the rows out: the driver would spend more on a narrow one than the mover does.
type bulkReader struct {
	from *bufio.Reader
	// owed is what the driver has yet to read of its present message.
	owed int
	// rows is set during a COPY, and failure is its error.
	rows    io.Writer
	failure error
}

func newBulkReader(from io.Reader) *bulkReader {
	return &bulkReader{from: bufio.NewReaderSize(from, bulkReadBytes)}
}

func (in *bulkReader) Read(p []byte) (int, error) {
	for in.owed == 0 {
		header, err := in.from.Peek(headerBytes)
		if err != nil {
			return 0, err
		}
		// The driver has room for a row of any size.
		if size := messageSize(header); in.rows == nil || header[0] != copyData || size > bulkReadBytes {
			in.owed = size
		} else if err := in.takeRows(size); err != nil {
			return 0, err
		}
	}
	n, err := in.from.Read(p[:min(len(p), in.owed)])
	in.owed -= n
	return n, err
}

// messageSize is never less than a header, so that a damaged stream cannot stall the bulkReader.
func messageSize(header []byte) int {
	return max(headerBytes, 1+int(binary.BigEndian.Uint32(header[1:])))
}

// takeRows waits for some bytes, and writes all the whole rows that have then arrived.
func (in *bulkReader) takeRows(least int) error {
	arrived, err := in.from.Peek(max(least, in.from.Buffered()))
	if err != nil {
		return err
	}
	rest := arrived
	for len(rest) >= headerBytes && rest[0] == copyData {
		size := messageSize(rest)
		if size > len(rest) {
			break
		}
		if _, in.failure = in.rows.Write(rest[headerBytes:size]); in.failure != nil {
			return in.failure
		}
		rest = rest[size:]
	}
	_, err = in.from.Discard(len(arrived) - len(rest))
	return err
}

// CopyOut runs a COPY TO STDOUT, and writes each of its rows by itself.
func (c *Conn) CopyOut(ctx context.Context, rows io.Writer, statement string) error {
	if c.bulkReader == nil {
		_, err := c.PgConn().CopyTo(ctx, rows, statement)
		return err
	}
	c.bulkReader.rows = rows
	defer func() { c.bulkReader.rows, c.bulkReader.failure = nil, nil }()
	_, err := c.PgConn().CopyTo(ctx, rows, statement)
	return cmp.Or(c.bulkReader.failure, err)
}
