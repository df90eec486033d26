package hub

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	// frameInterval merges changes: a topic is rendered at most this often.
	frameInterval = 250 * time.Millisecond
	// refreshInterval is how often a topic is rendered without a signal, to show changes that raise none, such as a new sample.
	refreshInterval = time.Second
	renderTimeout   = 5 * time.Second
)

// topic is one view, and the browsers that watch it.
type topic struct {
	stop   func()
	joined chan struct{}

	mu sync.Mutex
	// browsers says of each whether it has had the whole view.
	browsers map[*browser]bool
	last     *View
}

func startTopic(ctx context.Context, source Source, changed func() <-chan struct{}, log *slog.Logger) *topic {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	t := &topic{browsers: map[*browser]bool{}, joined: make(chan struct{}, 1), stop: func() {
		cancel()
		running.Wait()
	}}
	running.Go(func() {
		for ctx.Err() == nil {
			next := changed()
			if err := t.refresh(ctx, source); err != nil && ctx.Err() == nil {
				log.Warn("cannot keep a page current", "error", err)
				t.dropAll()
			}
			select {
			case <-ctx.Done():
			case <-time.After(frameInterval):
			}
			select {
			case <-ctx.Done():
			case <-next:
			case <-t.joined:
			case <-time.After(refreshInterval - frameInterval):
			}
		}
	})
	return t
}

func (t *topic) refresh(ctx context.Context, source Source) error {
	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	view, err := source(ctx)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last != nil {
		news := View{HTML: changes(t.last.HTML, view.HTML), Cells: changes(t.last.Cells, view.Cells)}
		if len(news.HTML)+len(news.Cells) > 0 {
			if err := t.broadcast(news, true); err != nil {
				return err
			}
		}
	}
	t.last = &view
	return t.broadcast(view, false)
}

// broadcast sends a view to the browsers that have had the whole one, or to those that have not.
func (t *topic) broadcast(view View, toCurrent bool) error {
	encode := sync.OnceValues(func() (*websocket.PreparedMessage, error) {
		text, err := json.Marshal(view)
		if err != nil {
			return nil, err
		}
		return websocket.NewPreparedMessage(websocket.TextMessage, text)
	})
	for b, current := range t.browsers {
		if current != toCurrent {
			continue
		}
		message, err := encode()
		if err != nil {
			return err
		}
		b.send(message)
		t.browsers[b] = true
	}
	return nil
}

func changes(before, after map[string]string) map[string]string {
	changed := maps.Clone(after)
	maps.DeleteFunc(changed, func(id, content string) bool {
		former, known := before[id]
		return known && former == content
	})
	return changed
}

// add makes a browser wait for the next rendering, since the last may be older than its page.
func (t *topic) add(b *browser) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.browsers[b] = false
	select {
	case t.joined <- struct{}{}:
	default:
	}
}

func (t *topic) remove(b *browser) (last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.browsers, b)
	return len(t.browsers) == 0
}

// dropAll disconnects every browser, whose page then says that it is out of date.
func (t *topic) dropAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for b := range t.browsers {
		b.drop()
	}
}
