package workers

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/jobs/fanout"
	"github.com/shardhelm/shardhelm/internal/jobs/lockwait"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/schema/sharedobj"
	"github.com/shardhelm/shardhelm/internal/verdict"
	"github.com/shardhelm/shardhelm/queries"
)

const routingStep = "routing"

// What plans say of a worker's routing.
const (
	startsRouting = "%s gets a router for each distributed table, and links to all nodes."
	stopsRouting  = "The routers on %s are dropped, so its clients must connect elsewhere."
)

// RoutingRequest asks for a worker's routing to be switched.
type RoutingRequest struct {
	Name string `json:"name"`
	On   bool   `json:"on"`
}

// PlanRouting says whether a worker's routing can be switched.
func (s *Service) PlanRouting(ctx context.Context, request RoutingRequest) (verdict.Summary, error) {
	node, err := s.find(ctx, request.Name)
	if err != nil {
		return verdict.Summary{}, err
	}
	return s.planRouting(ctx, node, request.On)
}

func (s *Service) planRouting(ctx context.Context, node cluster.Node, on bool) (plan verdict.Summary, err error) {
	plan = verdict.NewSummary("Stop routing on " + node.Name)
	if on {
		plan.Title = "Start routing on " + node.Name
	}
	switch {
	case node.ID == topology.CoordinatorID:
		err = verdict.Problemf("is_coordinator", "The coordinator always routes.").Err()
	case on:
		plan.Sayf(startsRouting, node)
		err = s.checkRouting(ctx, node)
	default:
		plan.Sayf(stopsRouting, node)
	}
	err = plan.Absorb(err)
	return plan, err
}

// SetRouting queues the job that switches a worker's routing.
func (s *Service) SetRouting(ctx context.Context, request RoutingRequest, by jobs.Requester) (int64, error) {
	node, err := s.find(ctx, request.Name)
	if err != nil {
		return 0, err
	}
	plan, err := s.planRouting(ctx, node, request.On)
	if err == nil {
		err = by.Permit(plan.Verdict)
	}
	if err != nil {
		return 0, err
	}
	return jobs.Submit(ctx, s.runner, jobs.Submission[spec]{
		Kind: RoutingKind, Title: plan.Title, By: by, Spec: spec{Node: node.ID, Routing: request.On},
		Exclusive: []string{jobs.SharedObjectsClaim, jobs.RoutingClaim},
	})
}

// checkRouting refuses a database that lacks what a routing worker needs.
func (s *Service) checkRouting(ctx context.Context, node cluster.Node) error {
	if node.Routing {
		return nil
	}
	conn, err := node.Connect(ctx, cluster.Session{})
	if err != nil {
		return verdict.Problemf("node_unreachable", "Cannot reach %s.", pgerr.Describe(err)).Err()
	}
	defer conn.Release(ctx)
	server, err := conn.Q.DescribeServer(ctx)
	if err != nil {
		return fmt.Errorf("read the worker's settings: %w", err)
	}
	v := verdict.New()
	if server.MaxPrepared < 2 {
		v.Problems = append(v.Problems, verdict.Problemf("prepared_transactions",
			"A routing worker needs max_prepared_transactions of at least 2, and %s has %d.", node, server.MaxPrepared))
	}
	err = v.Absorb(checkWrapper(ctx, conn.Q, server, node.Name))
	if err == nil {
		err = v.Absorb(routing.CheckAll(ctx, s.cluster, conn))
	}
	return cmp.Or(err, verdict.Refuse(v.Problems...))
}

func openRoutingSwitch(_ context.Context, run *jobs.Run) (jobs.Work, error) {
	w, err := openWorker(run)
	return jobs.Work{
		Phases: []jobs.Phase{
			{Name: "link", Run: withoutRetry(w.linkRouters)},
			{Name: "switch", Run: func(ctx context.Context) error { return w.switchRouting(ctx, w.routes) }},
			{Name: "finish", Run: w.dropUnusedLinks, Final: true},
		},
		Committed: func(ctx context.Context) (bool, error) { return fanout.Committed(ctx, run, routingStep) },
		Undo:      w.dropUnusedLinks,
	}, err
}

// linkRouters gives every routing worker, and the job's worker if it is to be one, its links to all nodes.
func (w worker) linkRouters(ctx context.Context) error {
	routers := w.run.Nodes.Routing()
	if w.routes && !w.node.Routing {
		routers = append(routers, w.node)
	}
	if len(routers) == 0 {
		return nil
	}
	// The first routing worker needs a link to the coordinator. It is created on the coordinator too, whose user mapping keeps the password.
	if len(w.run.Nodes.Routing()) == 0 {
		coordinator := worker{run: w.run, node: w.run.Cluster.Coordinator()}
		if err := coordinator.createLink(ctx); err != nil {
			return err
		}
		if err := coordinator.probeLink(ctx); err != nil {
			return err
		}
	}
	links, err := w.run.Cluster.Queries.ListLinks(ctx)
	if err != nil {
		return fmt.Errorf("list the coordinator's links: %w", err)
	}
	linked := slices.DeleteFunc(slices.Clone(w.run.Nodes), func(n cluster.Node) bool {
		return !slices.ContainsFunc(links, func(l queries.ListLinksRow) bool { return l.Server == topology.LinkServer(n.ID) })
	})
	for _, node := range routers {
		err := w.run.On(ctx, node, func(conn *cluster.Conn) error {
			if err := routing.Link(ctx, w.run.Cluster, conn); err != nil {
				return err
			}
			if node.ID != w.node.ID {
				return routing.Probe(ctx, w.run.Cluster, conn, cluster.Nodes{w.node})
			}
			if !w.routes {
				return nil
			}
			return routing.Probe(ctx, w.run.Cluster, conn, linked)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// switchRouting creates or drops all of the worker's routers in one commit.
func (w worker) switchRouting(ctx context.Context, on bool) error {
	if w.node.Routing == on {
		return nil
	}
	return fanout.Atomically(ctx, w.run, fanout.Step{Name: routingStep, Locks: lockwait.Default}, func(ctx context.Context, txn *fanout.Txn) error {
		q := txn.Coordinator.Q
		if err := q.SetWorkerRouting(ctx, queries.SetWorkerRoutingParams{ID: int32(w.node.ID), Routing: on}); err != nil {
			return fmt.Errorf("record the switch of routing: %w", err)
		}
		tables, err := topology.LoadTables(ctx, q)
		if err != nil {
			return err
		}
		var former, wanted topology.Tables
		if former = tables.Where(topology.Table.Active); on {
			former, wanted = nil, former
		}
		update, err := routing.NewUpdate(ctx, q, former, wanted)
		if err != nil {
			return err
		}
		if err := w.shareFunctions(ctx, txn, update); err != nil {
			return err
		}
		return txn.OnRouters(ctx, []topology.NodeID{w.node.ID}, true, func(ctx context.Context, conn *cluster.Conn) error {
			work, err := update.Plan(ctx, conn)
			if err != nil {
				return err
			}
			return conn.Run(ctx, work.All()...)
		})
	})
}

// shareFunctions copies the functions that routers call to all workers.
func (w worker) shareFunctions(ctx context.Context, txn *fanout.Txn, update *routing.Update) error {
	q := txn.Coordinator.Q
	templates, err := update.Templates(ctx, q)
	if err != nil {
		return err
	}
	tracker, err := sharedobj.Track(ctx, q)
	if err != nil {
		return err
	}
	changes, err := tracker.Follow(ctx, templates, false)
	if err != nil || changes.Empty() {
		return err
	}
	nodes, err := w.run.Cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	var units []fanout.Unit
	for _, id := range slices.Compact(slices.Sorted(slices.Values(append(nodes.Workers().IDs(), w.node.ID)))) {
		units = append(units, fanout.UnitOn(id, changes.Before...))
	}
	return txn.Run(ctx, units, true)
}

// dropUnusedLinks drops the links that no routing worker needs any more. A worker that is down keeps its links.
func (w worker) dropUnusedLinks(ctx context.Context) error {
	c := w.run.Cluster
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes.Workers() {
		if !node.Routing && node.ID != w.node.ID {
			continue
		}
		err := w.run.On(ctx, node, func(conn *cluster.Conn) error {
			if node.Routing {
				return routing.Link(ctx, c, conn)
			}
			return routing.Unlink(ctx, conn)
		})
		if err != nil {
			w.run.Note("Links that are not in use may be left on %s", pgerr.Describe(err))
		}
	}
	if len(nodes.Routing()) > 0 {
		return nil
	}
	return w.run.On(ctx, c.Coordinator(), func(conn *cluster.Conn) error {
		drop, err := dropLinkRoles(ctx, conn, c, topology.CoordinatorID)
		if err != nil {
			return err
		}
		return conn.Run(ctx, append(drop, ddl.DropLink(topology.LinkServer(topology.CoordinatorID)))...)
	})
}
