package web

import (
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/shardhelm/shardhelm/handlers"
	"github.com/shardhelm/shardhelm/internal/ops/change"
)

// stallTimeout is how long an admitted client may go without sending or receiving anything.
const stallTimeout = time.Minute

// scriptQueue bounds the memory of the requests that carry scripts, by making each wait before its body is read. Large requests
// run one at a time. Small ones share a fixed number of bytes, and never wait for a large one.
type scriptQueue struct{ large, small *semaphore.Weighted }

func newScriptQueue() scriptQueue {
	return scriptQueue{large: semaphore.NewWeighted(1), small: semaphore.NewWeighted(2 * change.LargeBytes)}
}

// sentBytes returns the size of a request that carries a script, which may also be in the query string.
func sentBytes(r *http.Request) int64 {
	if r.ContentLength < 0 {
		return -1
	}
	return r.ContentLength + int64(len(r.URL.RawQuery))
}

func (q scriptQueue) admit(scriptBytes func(*http.Request) int64, next handlers.Handler) handlers.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		queue, weight := q.small, scriptBytes(r)
		if weight < 0 || weight > change.LargeBytes {
			queue, weight = q.large, 1
		}
		if err := queue.Acquire(r.Context(), weight); err != nil {
			return err
		}
		defer queue.Release(weight)
		control := http.NewResponseController(w)
		if r.ContentLength != 0 {
			r.Body = deadlineBody{r.Body, control}
		}
		return next(deadlineWriter{w, control}, r)
	}
}

// deadlineBody fails a read that stalls for stallTimeout, if the connection supports deadlines.
type deadlineBody struct {
	io.ReadCloser
	control *http.ResponseController
}

func (b deadlineBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(stallTimeout))
	// The server keeps reading in the background, so a deadline that stayed set would cancel the request.
	defer func() { _ = b.control.SetReadDeadline(time.Time{}) }()
	return b.ReadCloser.Read(p)
}

// deadlineWriter fails a write that stalls for stallTimeout.
type deadlineWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w deadlineWriter) Write(p []byte) (written int, err error) {
	const piece = 64 << 10
	for ; len(p) > 0 && err == nil; p = p[min(piece, len(p)):] {
		_ = w.control.SetWriteDeadline(time.Now().Add(stallTimeout))
		var n int
		n, err = w.ResponseWriter.Write(p[:min(piece, len(p))])
		written += n
	}
	return written, err
}
