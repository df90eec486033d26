package rig

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy stands between the console and a server, as a network does.
type Proxy struct {
	listener net.Listener
	target   string
	delay    time.Duration
	running  sync.WaitGroup

	mu    sync.Mutex
	pipes map[*pipe]bool
}

type pipe struct {
	near, far net.Conn
	hung      atomic.Bool
}

// NewProxy forwards connections to target until the test ends, and delays each direction's bytes.
func NewProxy(t testing.TB, target string, delay time.Duration) *Proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{listener: listener, target: target, delay: delay, pipes: map[*pipe]bool{}}
	accepting := make(chan struct{})
	go func() {
		defer close(accepting)
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			p.connect(near)
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		<-accepting
		p.Cut()
		p.running.Wait()
	})
	return p
}

// Address returns the proxy's host:port.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Cut closes every open connection. New ones work.
func (p *Proxy) Cut() { p.each((*pipe).close) }

// Hang makes every open connection swallow its bytes, and never close. New ones work.
func (p *Proxy) Hang() { p.each(func(c *pipe) { c.hung.Store(true) }) }

func (p *Proxy) each(do func(*pipe)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pipes {
		do(c)
	}
}

func (c *pipe) close() {
	_ = c.near.Close()
	_ = c.far.Close()
}

func (p *Proxy) connect(near net.Conn) {
	far, err := new(net.Dialer).DialContext(context.Background(), "tcp", p.target)
	if err != nil {
		_ = near.Close()
		return
	}
	c := &pipe{near: near, far: far}
	p.mu.Lock()
	p.pipes[c] = true
	p.mu.Unlock()
	p.running.Go(func() { p.forward(c, near, far) })
	p.running.Go(func() { p.forward(c, far, near) })
}

func (p *Proxy) forward(c *pipe, from, to net.Conn) {
	type packet struct {
		due  time.Time
		data []byte
	}
	const inFlight = 256
	packets := make(chan packet, inFlight)
	p.running.Go(func() {
		defer close(packets)
		buffer := make([]byte, 32<<10)
		for n, err := from.Read(buffer); err == nil && !c.hung.Load(); n, err = from.Read(buffer) {
			packets <- packet{due: time.Now().Add(p.delay), data: append([]byte(nil), buffer[:n]...)}
		}
	})
	for packet := range packets {
		if p.delay > 0 {
			<-time.After(time.Until(packet.due))
		}
		_, _ = to.Write(packet.data) // the other direction notices a closed connection
	}
	if !c.hung.Load() {
		c.close()
	}
}
