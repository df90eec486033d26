package link

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/gateway/wire"
)

// pipe passes messages both ways until either side ends. Once draining has ended, it also ends between two
// transactions, where postgres_fdw connects again without an error.
func pipe(draining context.Context, link, server *wire.Conn) error {
	var mu sync.Mutex
	busy := true
	hangUp := func() {
		_ = link.Close()
		_ = server.Close()
	}
	setBusy := func(now bool) {
		mu.Lock()
		defer mu.Unlock()
		busy = now
	}
	hangUpIfIdle := func() {
		mu.Lock()
		defer mu.Unlock()
		if !busy && draining.Err() != nil {
			hangUp()
		}
	}
	var requests sync.WaitGroup
	defer requests.Wait()
	defer hangUp()
	defer context.AfterFunc(draining, hangUpIfIdle)()
	requests.Go(func() {
		defer hangUp()
		for {
			h, err := link.Next()
			setBusy(true)
			if err != nil || pass(link, server, h) != nil {
				return
			}
		}
	})
	// A link that has just connected is about to start a transaction, and would not connect a second time for it.
	for used := false; ; {
		h, err := server.Next()
		if err != nil {
			return err
		}
		if h.Type != wire.ReadyForQuery {
			if err := pass(server, link, h); err != nil {
				return err
			}
			continue
		}
		var ready pgproto3.ReadyForQuery
		if err := server.Decode(h, wire.SmallLimit, &ready); err != nil {
			return err
		}
		used = used || ready.TxStatus != wire.Idle
		setBusy(ready.TxStatus != wire.Idle || !used)
		link.Send(&ready)
		if err := link.Flush(); err != nil {
			return err
		}
		hangUpIfIdle()
	}
}

// pass passes one message on, and sends it unless another has already arrived.
func pass(from, to *wire.Conn, h wire.Header) error {
	if err := from.CopyTo(to, h); err != nil || from.Arrived() != 0 {
		return err
	}
	return to.Flush()
}
