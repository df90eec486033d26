package readiness

import (
	"context"
	"slices"
	"time"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs/capacity"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

const workerTimeout = 10 * time.Second

// checkWorkers refuses what a worker lacks and cannot be given, or has in the way.
func (s *survey) checkWorkers(ctx context.Context) error {
	var oids []uint32
	for _, m := range s.members {
		for _, t := range m.family {
			if t.Kind != catalog.Foreign { // refused for what it is
				oids = append(oids, t.OID)
			}
		}
	}
	found := verdict.New()
	objects, err := sharedobj.Needed(ctx, s.conn.Q, oids...)
	if err := found.Absorb(err); err != nil {
		return err
	}
	s.refuse(found.Problems...)
	s.objects = objects
	for _, worker := range s.nodes.Workers() {
		if _, answered := s.report.Room.Headroom[worker.ID]; !answered {
			continue // the capacity check has said so
		}
		if err := s.checkWorker(ctx, worker, objects); err != nil {
			s.report.Room.Unreachable = err
			s.refuse(verdict.Problemf("node_unreachable", "Cannot check %s.", pgerr.Describe(worker.Wrap(err))))
		}
	}
	return ctx.Err()
}

func (s *survey) checkWorker(ctx context.Context, worker cluster.Node, objects []sharedobj.Object) error {
	ctx, cancel := context.WithTimeout(ctx, workerTimeout)
	defer cancel()
	pool, err := s.cluster.ControlPool(ctx, worker)
	if err != nil {
		return err
	}
	q := queries.New(pool)
	problems, err := sharedobj.Check(ctx, q, worker.Name, objects)
	if err != nil {
		return err
	}
	s.refuse(problems...)
	server, err := q.DescribeServer(ctx)
	if err != nil {
		return err
	}
	s.refuse(rules.CheckLocale(s.server, server, worker.Name)...)
	for _, m := range s.members {
		if problems, err = rules.CheckReservedColumns(ctx, s.conn.Q, q, worker.Name, m.Name, catalog.ColumnNames(m.root().Columns)); err != nil {
			return err
		}
		// Several workers would each have the one fix.
		s.refuse(slices.DeleteFunc(problems, func(p verdict.Problem) bool {
			return slices.ContainsFunc(s.report.Problems, func(other verdict.Problem) bool { return other.Fix == p.Fix })
		})...)
	}
	for _, m := range s.references() {
		if err := s.checkCopy(ctx, q, worker, m); err != nil {
			return err
		}
	}
	return s.measureLinks(ctx, q, worker)
}

// checkCopy refuses a reference table whose copy cannot have the table's own name.
func (s *survey) checkCopy(ctx context.Context, q *queries.Queries, worker cluster.Node, m *member) error {
	if _, ours := s.known.Find(m.Name); ours {
		return nil // the job itself may have made the copy
	}
	taken, err := q.IsNameTaken(ctx, queries.IsNameTakenParams{Schema: m.Name.Schema, Name: m.Name.Name})
	if err != nil {
		return err
	}
	if taken {
		s.refuse(verdict.Problemf("name_taken", "%s has a %s of its own, where the copy belongs. Drop or rename it there.", worker.Name, m.Name))
	}
	problems, err := sharedobj.CheckSchema(ctx, q, worker.Name, m.Name.Schema)
	s.refuse(problems...)
	return err
}

// measureLinks compares the application's sessions with a worker's room: each may open a link to it, and keeps it.
func (s *survey) measureLinks(ctx context.Context, q *queries.Queries, worker cluster.Node) error {
	if len(s.references()) == 0 && s.report.Group.ShardsPerWorker()[worker.ID] == 0 {
		return nil
	}
	open, err := q.CountLinkSessions(ctx, s.cluster.LinkRole(worker.ID))
	if err != nil {
		return err
	}
	room := s.report.Room.Headroom[worker.ID]
	links := capacity.Check{
		Node: worker.Name, What: "connections for links", Setting: "max_connections",
		Need: int(s.report.Room.Headroom[topology.CoordinatorID].ApplicationSessions),
		Have: int(max(0, room.MaxConnections-room.ReservedConnections-room.OtherConnections+open-workerConnections)),
	}
	s.report.Links = append(s.report.Links, links)
	if !links.OK() {
		s.warn("link_connections", "Each of the application's %d sessions may open a connection to %s, which has room for %d. "+
			"Queries beyond that will fail. Raise max_connections there, or use a smaller pool.", links.Need, worker.Name, links.Have)
	}
	return nil
}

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
