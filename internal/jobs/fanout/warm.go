package fanout

import (
	"context"
	"sync"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// Warm has some workers' lanes fill their caches while the caller works on the coordinator, so that less
// is left to do while the application waits. A statement must change nothing and keep no lock; it may fail.
//
// Lanes take turns, since nodes may share a machine. One that is needed before its turn goes without.
func (t *Txn) Warm(ctx context.Context, workers []topology.NodeID, statement func(topology.NodeID) string) {
	turn := make(chan struct{}, 1)
	for _, node := range workers {
		// With several lanes, nobody knows yet which will get a shard.
		if len(t.lanes[node]) != 1 {
			continue
		}
		l, needed := t.lanes[node][0], make(chan struct{})
		t.Attempt.Add(l.Conn)
		var busy sync.WaitGroup
		busy.Go(func() {
			select {
			case turn <- struct{}{}:
				_ = l.Run(ctx, sqltext.SetLockTimeout(time.Millisecond), statement(node))
				<-turn
			case <-needed:
			}
		})
		l.rest = sync.OnceFunc(func() {
			close(needed)
			busy.Wait()
		})
	}
}
