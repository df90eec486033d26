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

// checkWorkers refuses the request if a worker lacks something that cannot be copied to it, or has a conflicting object.
func (s *survey) checkWorkers(ctx context.Context) error {
	var oids []uint32
	for _, t := range definitions(s.members...) {
		if t.Kind != catalog.Foreign { // a foreign partition has been refused already
			oids = append(oids, t.OID)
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
		if _, answered := s.report.Resources.Headroom[worker.ID]; !answered {
			continue // the capacity check has reported it
		}
		if err := s.checkWorker(ctx, worker, objects); err != nil {
			s.report.Resources.Unreachable = err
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
		// Several workers may report the same column, and its fix must appear only once.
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

// measureLinks compares the application's sessions with a worker's free connections, since each session may open a link and keep it.
func (s *survey) measureLinks(ctx context.Context, q *queries.Queries, worker cluster.Node) error {
	if len(s.references()) == 0 && s.report.Group.ShardsPerWorker()[worker.ID] == 0 {
		return nil
	}
	open, err := q.CountLinkSessions(ctx, s.cluster.LinkRole(worker.ID))
	if err != nil {
		return err
	}
	free := s.report.Resources.Headroom[worker.ID]
	links := capacity.Check{
		Node: worker.Name, What: "connections for links", Setting: "max_connections",
		Need: int(s.report.Resources.Headroom[topology.CoordinatorID].ApplicationSessions),
		Have: int(max(0, free.MaxConnections-free.ReservedConnections-free.OtherConnections+open-workerConnections)),
	}
	s.report.Links = append(s.report.Links, links)
	if !links.OK() {
		s.warn("link_connections", "Each of the application's %d sessions may open a connection to %s, which has room for %d. "+
			"Queries beyond that will fail. Raise max_connections there, or use a smaller pool. A gateway removes this: its pool bounds the connections.", links.Need, worker.Name, links.Have)
		s.report.Hazards[len(s.report.Hazards)-1].Subject = "the application's sessions"
	}
	return nil
}

// checkRoutingWorkers refuses the request if a routing worker lacks what a router needs: a role, a free name or a trigger's table.
func (s *survey) checkRoutingWorkers(ctx context.Context) error {
	for _, worker := range s.nodes.Routing() {
		// The capacity check has already reported a worker that cannot be reached.
		if _, reached := s.report.Resources.Headroom[worker.ID]; !reached {
			continue
		}
		conn, err := s.cluster.Connect(ctx, worker, cluster.Session{})
		if err != nil {
			return err
		}
		err = s.report.Absorb(routing.CheckNew(ctx, s.conn.Q, conn, s.report.Tables))
		conn.Release(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}
