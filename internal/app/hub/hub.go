// Package hub keeps open pages current over websockets. A topic is rendered once
// for all its browsers: each gets the whole view when it connects, and then what
// has changed, a few times a second at most.
package hub

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	writeTimeout = 10 * time.Second
	// After quietLimit a browser gets an empty message, by which it tells a quiet socket from a dead one.
	quietLimit = 5 * time.Second
)

// View is the changing part of a page, by the id of the element that shows it.
type View struct {
	HTML map[string]string `json:"html,omitempty"`
	// Cells holds one letter per placement, so that a map of thousands is not sent again for each change.
	Cells map[string]string `json:"cells,omitempty"`
}

// Source renders a topic as it is now.
type Source func(context.Context) (View, error)

// Hub holds the topics that some browser is watching.
type Hub struct {
	changed func() <-chan struct{}
	log     *slog.Logger

	mu     sync.Mutex
	topics map[string]*topic
}

// New returns a hub. changed returns a channel that is closed when any view may have changed.
func New(changed func() <-chan struct{}, log *slog.Logger) *Hub {
	return &Hub{changed: changed, log: log, topics: map[string]*topic{}}
}

// Serve sends a topic to one browser until either side is done. It refuses a
// request from another origin. All requests for one name must have the same source.
func (h *Hub) Serve(w http.ResponseWriter, r *http.Request, name string, source Source) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, drop := context.WithCancel(r.Context())
	defer drop()
	helpers.Go(func() {
		<-ctx.Done()
		_ = conn.Close() // also ends a write that a browser does not take
	})
	helpers.Go(func() {
		// A browser sends no messages, but only a read detects that it has disconnected.
		defer drop()
		_, _, _ = conn.NextReader()
	})

	b := &browser{outbox: make(chan *websocket.PreparedMessage, backlog), drop: drop}
	defer h.join(ctx, name, source, b)()
	b.feed(ctx, conn)
}

// join adds a browser to a topic. The first browser starts it, and the last one waits for it to stop.
func (h *Hub) join(ctx context.Context, name string, source Source, b *browser) (leave func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.topics[name]
	if t == nil {
		t = startTopic(context.WithoutCancel(ctx), source, h.changed, h.log.With("topic", name))
		h.topics[name] = t
	}
	t.add(b)
	return func() {
		h.mu.Lock()
		last := t.remove(b)
		if last {
			delete(h.topics, name)
		}
		h.mu.Unlock()
		if last {
			t.stop()
		}
	}
}

// backlog is how many messages a browser may fall behind. One that is dropped reconnects and gets the whole view.
const backlog = 16

type browser struct {
	outbox chan *websocket.PreparedMessage
	drop   func()
}

// send queues a message without blocking, and drops the browser if its queue is full.
func (b *browser) send(message *websocket.PreparedMessage) {
	select {
	case b.outbox <- message:
	default:
		b.drop()
	}
}

func (b *browser) feed(ctx context.Context, conn *websocket.Conn) {
	var quiet <-chan time.Time // nil until the whole view has been sent
	for err := error(nil); err == nil; quiet = time.After(quietLimit) {
		select {
		case <-ctx.Done():
			return
		case <-quiet:
			_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // never fails
			err = conn.WriteJSON(View{})
		case message := <-b.outbox:
			_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // never fails
			err = conn.WritePreparedMessage(message)
		}
	}
}
