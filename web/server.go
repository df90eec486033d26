// Package web holds the console's routes, its middleware and its server's life cycle.
package web

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/handlers"
)

const (
	headerTimeout   = 10 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 3 * time.Second
)

// Serve answers requests until ctx ends, which also ends every request. It
// returns when the last of them has.
func Serve(ctx context.Context, listener net.Listener, console *handlers.Console) error {
	// The server's own shutdown does not wait for websockets.
	var requests sync.RWMutex
	routes := Routes(console)
	ctx, stop := context.WithCancel(ctx)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.RLock()
			defer requests.RUnlock()
			routes.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(console.Log.Handler(), slog.LevelWarn),
	}
	var stopping sync.WaitGroup
	stopping.Go(func() {
		<-ctx.Done()
		shutdown, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		if server.Shutdown(shutdown) != nil {
			_ = server.Close() // only the listener can fail to close, and it is closed already
		}
	})

	err := server.Serve(listener)
	stop()
	stopping.Wait()
	requests.Lock()
	defer requests.Unlock()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
