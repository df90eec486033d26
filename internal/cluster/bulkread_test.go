package cluster

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"pgregory.net/rapid"
)

// TestMain seeds the property tests, unless -rapid.seed does.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// trickle gives its bytes in pieces of the given sizes. A size of 0 is a read that times out.
type trickle struct {
	data  []byte
	sizes []int
}

func (t *trickle) Read(p []byte) (int, error) {
	if len(t.sizes) > 0 {
		p, t.sizes = p[:min(len(p), t.sizes[0])], t.sizes[1:]
	}
	switch {
	case len(p) == 0:
		return 0, os.ErrDeadlineExceeded
	case len(t.data) == 0:
		return 0, io.EOF
	}
	n := copy(p, t.data)
	t.data = t.data[n:]
	return n, nil
}

type writerFunc func([]byte) error

func (f writerFunc) Write(p []byte) (int, error) { return len(p), f(p) }

func TestBulkReaderKeepsEveryMessageWholeAndInOrder(t *testing.T) {
	const largestTaken = bulkReadBytes - headerBytes
	size := rapid.OneOf(rapid.IntRange(0, 40), rapid.IntRange(0, 20_000), rapid.IntRange(largestTaken-1, largestTaken+2))
	rapid.Check(t, func(t *rapid.T) {
		var wire []byte
		var want, got []string
		for i, n := range rapid.SliceOf(size).Draw(t, "sizes") {
			body := bytes.Repeat([]byte{"dNcZ"[i%4]}, n)
			var message pgproto3.BackendMessage = &pgproto3.CopyData{Data: body}
			kind := "row "
			if rapid.IntRange(0, 5).Draw(t, "kind") == 0 {
				message, kind = &pgproto3.NoticeResponse{Message: string(body)}, "notice "
			}
			var err error
			if wire, err = message.Encode(wire); err != nil {
				t.Fatal(err)
			}
			want = append(want, kind+string(body))
		}
		in := newBulkReader(&trickle{data: wire, sizes: rapid.SliceOf(size).Draw(t, "reads")})
		copying := rapid.Bool().Draw(t, "copying")
		if copying {
			in.rows = writerFunc(func(row []byte) error {
				got = append(got, "row "+string(row))
				return nil
			})
		}
		for driver := pgproto3.NewFrontend(in, nil); ; {
			message, err := driver.Receive()
			if errors.Is(err, io.ErrUnexpectedEOF) {
				break
			}
			switch message := message.(type) {
			case *pgproto3.CopyData:
				if copying && len(message.Data) <= largestTaken {
					t.Fatalf("a row of %d bytes was left to the driver", len(message.Data))
				}
				got = append(got, "row "+string(message.Data))
			case *pgproto3.NoticeResponse:
				got = append(got, "notice "+message.Message)
			default:
				if !errors.Is(err, os.ErrDeadlineExceeded) {
					t.Fatalf("the driver got %T: %v", message, err)
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%d messages arrived, which are not the %d that were sent", len(got), len(want))
		}
	})
}

func TestBulkReaderStopsAtARefusedRow(t *testing.T) {
	row, refusal := []byte{copyData, 0, 0, 0, 5, 'x'}, errors.New("no more")
	in, written := newBulkReader(bytes.NewReader(slices.Concat(row, row))), 0
	in.rows = writerFunc(func([]byte) error {
		written++
		return refusal
	})
	if _, err := pgproto3.NewFrontend(in, nil).Receive(); !errors.Is(err, refusal) || written != 1 {
		t.Errorf("%d rows were written, and the error is %v", written, err)
	}
}
