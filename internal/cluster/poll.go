package cluster

import (
	"context"
	"sync"
	"time"
)

// VisitNodesEvery visits every node in use at each interval until ctx ends. A node that
// is slow delays only its own next visit.
func (c *Cluster) VisitNodesEvery(ctx context.Context, interval time.Duration, visit func(Node)) {
	var visits sync.WaitGroup
	defer visits.Wait()
	var busy sync.Map
	for nodes := (Nodes{c.coordinator}); ctx.Err() == nil; _ = Sleep(ctx, interval) {
		listing, cancel := context.WithTimeout(ctx, connectTimeout)
		// While the coordinator is away, the last list is the best there is.
		if listed, err := c.Nodes(listing); err == nil {
			nodes = listed
		}
		cancel()
		for _, node := range nodes {
			if _, visiting := busy.LoadOrStore(node.ID, true); !visiting {
				visits.Go(func() {
					defer busy.Delete(node.ID)
					visit(node)
				})
			}
		}
	}
}
