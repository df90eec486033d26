package drift

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
	"github.com/shardhelm/shardhelm/internal/jobs"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	// A survey gives up on a lock soon, since an application's writes may be queued behind it.
	patience = "SET lock_timeout = '250ms'; SET statement_timeout = '10s'; SET jit = off"
	// workerLimit is how long one worker may take, for one that hangs.
	workerLimit = 30 * time.Second
	// silentLimit is how long a worker has to let us in, if it has lately failed to answer.
	silentLimit = 500 * time.Millisecond
	// readAttempts allows for locks that are taken between finding the tables and reading them.
	readAttempts = 3
	lockedReason = "It is locked."
)

// survey is one look at some tables on every node.
type survey struct {
	*Service
	// leads holds the coordinator's routers, for the subjects that have no drift there.
	leads map[*subject]*routing.Update
	// readable holds the subjects that have their template's columns on the coordinator.
	readable map[*subject]bool

	coordinator *cluster.Conn
}

// result is what a survey has of one node.
type result struct {
	patches []patch
	gaps    []Gap
}

func (r *result) keep(p patch) {
	if len(p.differences) > 0 {
		r.patches = append(r.patches, p)
	}
}

// miss notes what could not be looked at. Without a subject, that is the whole node.
func (r *result) miss(sub *subject, node cluster.Node, reason string) {
	gap := Gap{Node: node.Name, Reason: reason}
	if sub != nil {
		gap.Table = sub.root().Name.String()
	}
	if !slices.Contains(r.gaps, gap) {
		r.gaps = append(r.gaps, gap)
	}
}

func reasonOf(err error) string {
	if pgerr.HasCode(err, pgerrcode.LockNotAvailable, pgerrcode.DeadlockDetected) {
		return lockedReason
	}
	return pgerr.Describe(err)
}

func connect(ctx context.Context, node cluster.Node) (*cluster.Conn, error) {
	conn, err := node.Connect(ctx, cluster.Session{Name: "shardhelm drift"})
	if err != nil {
		return nil, err
	}
	if err := conn.Run(ctx, patience); err != nil {
		conn.Release(ctx)
		return nil, err
	}
	return conn, nil
}

// measure surveys the tables that satisfy wanted, each with its partitions.
func (s *Service) measure(ctx context.Context, wanted func(topology.Table) bool) (Report, error) {
	conn, err := connect(ctx, s.cluster.Coordinator())
	if err != nil {
		return Report{}, err
	}
	defer conn.Release(ctx)
	began, err := conn.Q.ReadClock(ctx)
	if err != nil {
		return Report{}, conn.Node.Wrap(err)
	}
	tables, err := topology.LoadTables(ctx, conn.Q)
	if err != nil {
		return Report{}, conn.Node.Wrap(err)
	}
	nodes, err := s.cluster.Nodes(ctx)
	if err != nil {
		return Report{}, err
	}
	subjects := slices.DeleteFunc(subjectsOf(tables), func(sub *subject) bool { return !wanted(sub.root().Table) })
	look := &survey{Service: s, coordinator: conn, leads: map[*subject]*routing.Update{}, readable: map[*subject]bool{}}
	all := look.conduct(ctx, subjects, nodes)
	if err := look.excuse(ctx, &all, subjects, began); err != nil {
		return Report{}, err
	}
	return report(subjects, all), nil
}

// conduct looks at the coordinator, and then at all workers at once.
func (s *survey) conduct(ctx context.Context, subjects []*subject, nodes cluster.Nodes) result {
	var all result
	defined := s.define(ctx, &all, subjects)
	s.onCoordinator(ctx, &all, defined, len(nodes.Routing()) > 0)

	workers := nodes.Workers()
	results := make([]result, len(workers))
	var looking sync.WaitGroup
	for i, worker := range workers {
		looking.Go(func() {
			if err := s.onWorker(ctx, &results[i], defined, worker); err != nil {
				results[i].miss(nil, worker, reasonOf(err))
			}
		})
	}
	looking.Wait()
	for _, r := range results {
		all.patches, all.gaps = append(all.patches, r.patches...), append(all.gaps, r.gaps...)
	}
	return all
}

// define returns the subjects whose templates could be read.
func (s *survey) define(ctx context.Context, r *result, subjects []*subject) []*subject {
	var names []sqltext.Name
	for _, sub := range subjects {
		names = append(names, ddl.Template(sub.root().Table))
	}
	// Looking first spares a wait for each template that a job has locked. If it fails, so does what follows.
	templates, _ := catalog.FindAll(ctx, s.coordinator.Q, names)
	var defined []*subject
	for i, sub := range subjects {
		if templates[names[i]].Held {
			r.miss(sub, s.coordinator.Node, lockedReason)
		} else if err := sub.define(ctx, s.coordinator.Q); err != nil {
			r.miss(sub, s.coordinator.Node, reasonOf(err))
		} else {
			defined = append(defined, sub)
		}
	}
	return defined
}

// read returns a node's scene with the sites that are in it, and notes those that are locked.
func (s *survey) read(ctx context.Context, r *result, conn *cluster.Conn, subjects []*subject) (sc catalogSnapshot, free []site, err error) {
	var sites []site
	for _, sub := range subjects {
		sites = append(sites, sub.sitesOn(s.cluster, conn.Node)...)
	}
	for range readAttempts {
		if sc, err = findSites(ctx, conn.Q, sites); err != nil {
			break
		}
		free = slices.DeleteFunc(slices.Clone(sites), sc.held)
		if err = sc.outline(ctx, conn.Q, free); !pgerr.HasCode(err, pgerrcode.LockNotAvailable) {
			break
		}
	}
	if err != nil {
		return sc, nil, err
	}
	for _, at := range sites {
		if sc.held(at) {
			r.miss(at.subject, conn.Node, fmt.Sprintf("A %s is locked.", at.role))
		}
	}
	return sc, free, nil
}

func (s *survey) onCoordinator(ctx context.Context, r *result, subjects []*subject, followed bool) {
	sc, sites, err := s.read(ctx, r, s.coordinator, subjects)
	if err != nil {
		r.miss(nil, s.coordinator.Node, reasonOf(err))
	}
	for _, at := range sites {
		p := sc.compare(at)
		if r.keep(p); at.role == asTemplate {
			continue
		}
		s.readable[at.subject] = !p.changesColumns()
		if followed && len(p.differences) == 0 {
			// Without it, each routing worker says that it was left out.
			s.leads[at.subject], _ = at.readLead(ctx, s.coordinator.Q)
		}
	}
}

func (s *survey) onWorker(ctx context.Context, r *result, subjects []*subject, worker cluster.Node) error {
	limited, cancel := context.WithTimeout(ctx, workerLimit)
	defer cancel()
	conn, err := s.reach(limited, worker)
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	locale, err := rules.CompareLocales(limited, s.cluster.Queries, conn.Q, worker.Name)
	if err != nil {
		return err
	}
	sc, sites, err := s.read(limited, r, conn, subjects)
	for _, at := range sites {
		var p patch
		var err error
		if at.role == asWorker {
			p, err = compareWorker(limited, s.cluster.Queries, conn, at, locale)
		} else {
			p, err = s.examine(limited, conn, &sc, at)
		}
		if r.keep(p); pgerr.IsUnreachable(err) {
			return err
		}
		if err != nil {
			r.miss(at.subject, worker, reasonOf(err))
		}
	}
	return err
}

func (s *survey) reach(ctx context.Context, worker cluster.Node) (*cluster.Conn, error) {
	if !s.silent(worker.ID) {
		return connect(ctx, worker)
	}
	brief, cancel := context.WithTimeout(ctx, silentLimit)
	defer cancel()
	conn, err := connect(brief, worker)
	if err != nil && brief.Err() != nil {
		err = worker.Wrap(pgerr.ErrUnresponsive)
	}
	return conn, err
}

var (
	errNoLead   = errors.New("its router is compared with the coordinator's, which has drifted or is locked")
	errNoSource = errors.New("its rows are compared with the coordinator's, where the table has drifted or is locked")
)

// examine returns what it has found at a worker's site, also with an error.
func (s *survey) examine(ctx context.Context, conn *cluster.Conn, sc *catalogSnapshot, at site) (patch, error) {
	if at.role == asFollower {
		lead := s.leads[at.subject]
		if lead == nil {
			return patch{}, errNoLead
		}
		defer rollBack(ctx, conn)
		if err := conn.Run(ctx, "BEGIN"); err != nil {
			return patch{}, err
		}
		return sc.follow(ctx, conn, at, lead)
	}
	p := sc.compare(at)
	switch {
	case at.role != asCopy || p.changesColumns():
		return p, nil
	case !s.readable[at.subject]:
		return p, errNoSource
	}
	// A connection of its own keeps one worker that hangs from holding up the others.
	coordinator, err := connect(ctx, s.coordinator.Node)
	if err != nil {
		return p, err
	}
	defer coordinator.Release(ctx)
	rows, err := measureRows(ctx, coordinator, conn, at.root())
	p.differences = append(p.differences, rows...)
	return p, err
}

// excuse takes out the tables that a job has worked on since the survey began. They may have been seen halfway.
func (s *survey) excuse(ctx context.Context, r *result, subjects []*subject, began time.Time) error {
	working, err := s.cluster.Queries.ListClaimsSince(ctx, began)
	if err != nil {
		return s.coordinator.Node.Wrap(err)
	}
	for _, sub := range subjects {
		// A change to a type or a function, or to who routes, may show in any table.
		claims := append(sub.claims(), jobs.SharedObjectsClaim, jobs.RoutingClaim)
		for _, job := range working {
			if !slices.ContainsFunc(job.ExclusiveClaims, func(claim string) bool { return slices.Contains(claims, claim) }) {
				continue
			}
			table := sub.root().Name.String()
			r.patches = slices.DeleteFunc(r.patches, func(p patch) bool { return p.subject == sub })
			r.gaps = slices.DeleteFunc(r.gaps, func(g Gap) bool { return g.Table == table })
			r.gaps = append(r.gaps, Gap{Table: table, Job: job.ID, Reason: fmt.Sprintf("Job %d is working on it.", job.ID)})
			break
		}
	}
	return nil
}
