package hub_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gorilla/websocket"
	"go.uber.org/goleak"

	"github.com/shardhelm/shardhelm/internal/app/hub"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve returns a function that connects one more browser to a topic whose renderings the test hands out one by one.
func serve(t *testing.T, renderings <-chan hub.View) func() *websocket.Conn {
	t.Helper()
	always := make(chan struct{})
	close(always)
	h := hub.New(func() <-chan struct{} { return always }, slog.New(slog.DiscardHandler))
	source := func(ctx context.Context) (hub.View, error) {
		select {
		case view, ok := <-renderings:
			if !ok {
				return view, errors.New("the source has failed")
			}
			return view, nil
		case <-ctx.Done():
			return hub.View{}, ctx.Err()
		}
	}
	var serving sync.WaitGroup
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer serving.Done()
		h.Serve(w, r, "topic", source)
	}))
	t.Cleanup(func() {
		serving.Wait()
		server.Close()
	})
	return func() *websocket.Conn {
		serving.Add(1)
		conn, response, err := new(websocket.Dialer).Dial("ws"+strings.TrimPrefix(server.URL, "http"), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
}

// news returns the next message that is not empty.
func news(conn *websocket.Conn) (view hub.View, err error) {
	for err == nil && len(view.HTML)+len(view.Cells) == 0 {
		err = conn.ReadJSON(&view)
	}
	return view, err
}

func expect(t *testing.T, conn *websocket.Conn, want hub.View) {
	t.Helper()
	got, err := news(conn)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the browser got another message (-want +got):\n%s", diff)
	}
}

// repeat renders the same view again and again, until it is stopped.
func repeat(renderings chan<- hub.View, view hub.View) (stop func()) {
	var rendering sync.WaitGroup
	stopped := make(chan struct{})
	rendering.Go(func() {
		for {
			select {
			case renderings <- view:
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		rendering.Wait()
	}
}

// expectSnapshot renders a view until a browser that is joining has had it.
func expectSnapshot(t *testing.T, conn *websocket.Conn, renderings chan<- hub.View, view hub.View) {
	t.Helper()
	defer repeat(renderings, view)()
	expect(t, conn, view)
}

func TestBrowsersGetTheWholeViewAndThenChanges(t *testing.T) {
	t.Parallel()
	renderings := make(chan hub.View)
	connect := serve(t, renderings)
	view := func(status, cells string) hub.View {
		return hub.View{HTML: map[string]string{"title": "t", "status": status}, Cells: map[string]string{"map": cells}}
	}

	first := connect()
	renderings <- view("copy", "qq")
	expect(t, first, view("copy", "qq"))

	second := connect()
	expectSnapshot(t, second, renderings, view("copy", "qq")) // nothing new for the first

	renderings <- view("copy", "dq")
	renderings <- view("", "dq")
	for _, conn := range []*websocket.Conn{first, second} {
		expect(t, conn, hub.View{Cells: map[string]string{"map": "dq"}})
		expect(t, conn, hub.View{HTML: map[string]string{"status": ""}})
	}

	close(renderings)
	if _, err := news(first); err == nil {
		t.Error("a browser stays connected to a topic that cannot be rendered")
	}
}

func TestBrowserThatNeverReadsIsDroppedAndDelaysNobody(t *testing.T) {
	t.Parallel()
	const frames, frameBytes = 30, 1 << 20 // more than the backlog and the sockets hold
	renderings := make(chan hub.View)
	connect := serve(t, renderings)
	stuck, reader := connect(), connect()
	small := hub.View{HTML: map[string]string{"big": "not yet"}}
	expectSnapshot(t, stuck, renderings, small)
	expectSnapshot(t, reader, renderings, small)

	for i := range frames {
		renderings <- hub.View{HTML: map[string]string{"big": strings.Repeat(string(rune('a'+i)), frameBytes)}}
		if view, err := news(reader); err != nil || len(view.HTML["big"]) != frameBytes {
			t.Fatalf("frame %d: %d bytes, %v", i, len(view.HTML["big"]), err)
		}
	}
	for range frames {
		if _, err := news(stuck); err != nil {
			return
		}
	}
	t.Error("every frame was kept for a browser that did not read")
}

func TestAQuietTopicShowsThatItIsAlive(t *testing.T) {
	t.Parallel()
	renderings, view := make(chan hub.View), hub.View{HTML: map[string]string{"title": "t"}}
	defer repeat(renderings, view)()
	conn := serve(t, renderings)()
	expect(t, conn, view)
	if _, message, err := conn.ReadMessage(); err != nil || strings.TrimSpace(string(message)) != "{}" {
		t.Errorf("the browser got %q, %v", message, err)
	}
}
