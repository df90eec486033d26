package web

import (
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardhelm/shardhelm/handlers"
	"github.com/shardhelm/shardhelm/internal/ops/change"
)

// stallTimeout is how long a client that has a turn may send or take nothing.
const stallTimeout = time.Minute

// turns bounds the memory of the requests that carry scripts. A request waits before its body is read.
// Large ones go one at a time, and the small ones, which share a fixed number of bytes, never wait for them.
type turns struct{ large, small *semaphore.Weighted }

func newTurns() turns {
	return turns{large: semaphore.NewWeighted(1), small: semaphore.NewWeighted(2 * change.LargeBytes)}
}

func (t turns) take(next handlers.Handler) handlers.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		// The query string can carry a script too.
		queue, weight := t.small, r.ContentLength+int64(len(r.URL.RawQuery))
		if r.ContentLength < 0 || weight > change.LargeBytes {
			queue, weight = t.large, 1
		}
		if err := queue.Acquire(r.Context(), weight); err != nil {
			return err
		}
		defer queue.Release(weight)
		control := http.NewResponseController(w)
		if r.ContentLength != 0 {
			r.Body = hurriedBody{r.Body, control}
		}
		return next(hurriedWriter{w, control}, r)
	}
}

// hurriedBody fails a read that stalls. It does without a deadline where the connection takes none.
type hurriedBody struct {
	io.ReadCloser
	control *http.ResponseController
}

func (b hurriedBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout))
	// A deadline that stayed would cancel the request, since the server goes on watching the connection.
	defer func() { _ = b.control.SetReadDeadline(time.Time{}) }()
	return b.ReadCloser.Read(p)
}

// hurriedWriter fails a write that stalls.
type hurriedWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w hurriedWriter) Write(p []byte) (written int, err error) {
	const piece = 64 << 10
	for ; len(p) > 0 && err == nil; p = p[min(piece, len(p)):] {
		_ = w.control.SetWriteDeadline(time.Now().Add(stallTimeout))
		var n int
		n, err = w.ResponseWriter.Write(p[:min(piece, len(p))])
		written += n
	}
	return written, err
}
