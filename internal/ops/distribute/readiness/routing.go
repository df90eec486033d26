package readiness

import (
	"context"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
)

// checkRoutingWorkers refuses what a routing worker lacks for a router: a role, a free name, a trigger's table.
func (s *survey) checkRoutingWorkers(ctx context.Context) error {
	tables := s.family()
	for _, worker := range s.nodes.Routing() {
		// One that cannot be reached has been refused for that.
		if _, reached := s.report.Room.Headroom[worker.ID]; !reached {
			continue
		}
		conn, err := s.cluster.Connect(ctx, worker, cluster.Session{})
		if err != nil {
			return err
		}
		err = s.report.Absorb(routing.CheckNew(ctx, s.conn.Q, conn, tables))
		conn.Release(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}
