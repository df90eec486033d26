package cluster

import (
	"context"
	"sync"
	"time"
)

// PollNodes calls poll for every node in use, once per interval, until ctx ends. The calls run concurrently, so a slow node
// delays only its own next call.
func (c *Cluster) PollNodes(ctx context.Context, interval time.Duration, poll func(Node)) {
	var polls sync.WaitGroup
	defer polls.Wait()
	var busy sync.Map
	for ; ctx.Err() == nil; _ = Sleep(ctx, interval) {
		listing, cancel := context.WithTimeout(ctx, connectTimeout)
		_, _ = c.Nodes(listing) // while the coordinator is unreachable, the previous list stays in use
		cancel()
		for _, node := range c.LastNodes() {
			if _, running := busy.LoadOrStore(node.ID, true); !running {
				polls.Go(func() {
					defer busy.Delete(node.ID)
					poll(node)
				})
			}
		}
	}
}
