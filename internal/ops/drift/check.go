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
	"github.com/shardhelm/shardhelm/internal/ops/drift/compare"
	"github.com/shardhelm/shardhelm/internal/schema/catalog"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/schema/routing"
	"github.com/shardhelm/shardhelm/internal/schema/rules"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

const (
	// checkTimeouts makes a check give up on a lock soon, since an application's writes may be queued behind it.
	checkTimeouts = "SET lock_timeout = '250ms'; SET statement_timeout = '10s'"
	// workerLimit bounds the check of one worker, in case it hangs.
	workerLimit = 30 * time.Second
	// silentLimit bounds connecting to a worker that has lately failed to answer.
	silentLimit = 500 * time.Millisecond
	// readAttempts allows for locks that are taken between finding the tables and reading them.
	readAttempts = 3
	lockedReason = "It is locked."
)

// check is one comparison of some tables on every node.
type check struct {
	*Service
	// routers holds the coordinator's routers, for the tables that have no drift there.
	routers map[*compare.Table]*routing.Update
	// readable holds the tables that have their template's columns on the coordinator.
	readable map[*compare.Table]bool

	coordinator *cluster.Conn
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
	if err := conn.Run(ctx, checkTimeouts); err != nil {
		conn.Release(ctx)
		return nil, err
	}
	return conn, nil
}

// measure checks the tables that satisfy wanted, each with its partitions.
func (s *Service) measure(ctx context.Context, wanted func(topology.Table) bool) (Report, error) {
	conn, err := connect(ctx, s.cluster.Coordinator())
	if err != nil {
		return Report{}, err
	}
	defer conn.Release(ctx)
	began, err := conn.Q.ReadClock(ctx)
	if err != nil {
		return Report{}, fmt.Errorf("read the clock: %w", conn.Node.Wrap(err))
	}
	metadata, err := topology.LoadTables(ctx, conn.Q)
	if err != nil {
		return Report{}, fmt.Errorf("list the tables: %w", conn.Node.Wrap(err))
	}
	nodes, err := s.cluster.Nodes(ctx)
	if err != nil {
		return Report{}, err
	}
	tables := slices.DeleteFunc(compare.Tables(metadata), func(table *compare.Table) bool { return !wanted(table.Root().Table) })
	c := &check{Service: s, coordinator: conn, routers: map[*compare.Table]*routing.Update{}, readable: map[*compare.Table]bool{}}
	all := c.run(ctx, tables, nodes)
	if err := c.omitClaimed(ctx, &all, tables, began); err != nil {
		return Report{}, err
	}
	return newReport(tables, all), nil
}

// run checks the coordinator, and then all workers at once.
func (s *check) run(ctx context.Context, tables []*compare.Table, nodes cluster.Nodes) observations {
	var all observations
	defined := s.readTemplates(ctx, &all, tables)
	s.onCoordinator(ctx, &all, defined, len(nodes.Routing()) > 0)

	workers := nodes.Workers()
	perWorker := make([]observations, len(workers))
	var checking sync.WaitGroup
	for i, worker := range workers {
		checking.Go(func() {
			if err := s.onWorker(ctx, &perWorker[i], defined, worker); err != nil {
				perWorker[i].addGap(nil, worker, reasonOf(err))
			}
		})
	}
	checking.Wait()
	for _, r := range perWorker {
		all.results, all.gaps = append(all.results, r.results...), append(all.gaps, r.gaps...)
	}
	return all
}

// readTemplates returns the tables whose templates could be read.
func (s *check) readTemplates(ctx context.Context, r *observations, tables []*compare.Table) []*compare.Table {
	var names []sqltext.Name
	for _, table := range tables {
		names = append(names, ddl.Template(table.Root().Table))
	}
	// Finding the locked templates first saves waiting for each of them. If this fails, the reads below fail too.
	templates, _ := catalog.FindAll(ctx, s.coordinator.Q, names)
	var defined []*compare.Table
	for i, table := range tables {
		if templates[names[i]].Held {
			r.addGap(table, s.coordinator.Node, lockedReason)
		} else if err := table.ReadDefinition(ctx, s.coordinator.Q); err != nil {
			r.addGap(table, s.coordinator.Node, reasonOf(err))
		} else {
			defined = append(defined, table)
		}
	}
	return defined
}

// read returns a snapshot of a node's catalog and the sites that it covers. A site that is locked becomes a gap.
func (s *check) read(ctx context.Context, r *observations, conn *cluster.Conn, tables []*compare.Table) (snapshot compare.Snapshot, unlocked []compare.Site, err error) {
	var sites []compare.Site
	for _, table := range tables {
		sites = append(sites, table.SitesOn(s.cluster, conn.Node)...)
	}
	for range readAttempts {
		if snapshot, err = compare.FindSites(ctx, conn.Q, sites); err != nil {
			break
		}
		unlocked = slices.DeleteFunc(slices.Clone(sites), snapshot.Locked)
		if err = snapshot.ReadDefinitions(ctx, conn.Q, unlocked); !pgerr.HasCode(err, pgerrcode.LockNotAvailable) {
			break
		}
	}
	if err != nil {
		return snapshot, nil, err
	}
	for _, site := range sites {
		if snapshot.Locked(site) {
			r.addGap(site.Table, conn.Node, fmt.Sprintf("A %s is locked.", site.Role))
		}
	}
	return snapshot, unlocked, nil
}

func (s *check) onCoordinator(ctx context.Context, r *observations, tables []*compare.Table, anyWorkerRoutes bool) {
	snapshot, sites, err := s.read(ctx, r, s.coordinator, tables)
	if err != nil {
		r.addGap(nil, s.coordinator.Node, reasonOf(err))
	}
	for _, site := range sites {
		result := snapshot.Compare(site)
		if r.addResult(result); site.Role == compare.Template {
			continue
		}
		s.readable[site.Table] = !result.ChangesColumns()
		if anyWorkerRoutes && len(result.Differences) == 0 {
			// If this fails, the router is reported as left out on each routing worker.
			s.routers[site.Table], _ = site.ReadRouters(ctx, s.coordinator.Q)
		}
	}
}

func (s *check) onWorker(ctx context.Context, r *observations, tables []*compare.Table, worker cluster.Node) error {
	limited, cancel := context.WithTimeout(ctx, workerLimit)
	defer cancel()
	conn, err := s.connectWorker(limited, worker)
	if err != nil {
		return err
	}
	defer conn.Release(ctx)
	locale, err := rules.CompareLocales(limited, s.cluster.Queries, conn.Q, worker.Name)
	if err != nil {
		return err
	}
	snapshot, sites, err := s.read(limited, r, conn, tables)
	for _, site := range sites {
		var result compare.Result
		var err error
		if site.Role == compare.Worker {
			result, err = compare.CheckWorker(limited, s.cluster.Queries, conn, site, locale)
		} else {
			result, err = s.compareSite(limited, conn, &snapshot, site)
		}
		if r.addResult(result); pgerr.IsUnreachable(err) {
			return err
		}
		if err != nil {
			r.addGap(site.Table, worker, reasonOf(err))
		}
	}
	return err
}

func (s *check) connectWorker(ctx context.Context, worker cluster.Node) (*cluster.Conn, error) {
	if !s.silent(worker.ID) {
		return connect(ctx, worker)
	}
	limited, cancel := context.WithTimeout(ctx, silentLimit)
	defer cancel()
	conn, err := connect(limited, worker)
	if err != nil && limited.Err() != nil {
		err = worker.Wrap(pgerr.ErrUnresponsive)
	}
	return conn, err
}

var (
	errNoRouters = errors.New("its router is compared with the coordinator's, which has drifted or is locked")
	errNoSource  = errors.New("its rows are compared with the coordinator's, where the table has drifted or is locked")
)

// compareSite compares one site on a worker. It returns what it has found so far even if it fails.
func (s *check) compareSite(ctx context.Context, conn *cluster.Conn, snapshot *compare.Snapshot, site compare.Site) (compare.Result, error) {
	if site.Role == compare.RoutingWorker {
		routers := s.routers[site.Table]
		if routers == nil {
			return compare.Result{}, errNoRouters
		}
		defer compare.RollBack(ctx, conn)
		if err := conn.Run(ctx, "BEGIN"); err != nil {
			return compare.Result{}, err
		}
		return snapshot.CompareRouter(ctx, conn, site, routers)
	}
	result := snapshot.Compare(site)
	switch {
	case site.Role != compare.Copy || result.ChangesColumns():
		return result, nil
	case !s.readable[site.Table]:
		return result, errNoSource
	}
	// A connection of its own keeps one worker that hangs from holding up the others.
	coordinator, err := connect(ctx, s.coordinator.Node)
	if err != nil {
		return result, err
	}
	defer coordinator.Release(ctx)
	rows, err := compare.LiveRows(ctx, coordinator, conn, site.Root())
	result.Differences = append(result.Differences, rows...)
	return result, err
}

// omitClaimed takes out the tables that a job has worked on since the check began, which may have been seen half changed.
func (s *check) omitClaimed(ctx context.Context, r *observations, tables []*compare.Table, began time.Time) error {
	working, err := s.cluster.Queries.ListClaimsSince(ctx, began)
	if err != nil {
		return fmt.Errorf("list the jobs' claims: %w", s.coordinator.Node.Wrap(err))
	}
	for _, table := range tables {
		// A change to a type, a function or the set of routing workers may show in any table.
		claims := append(table.Claims(), jobs.SharedObjectsClaim, jobs.RoutingClaim)
		for _, job := range working {
			if !slices.ContainsFunc(job.ExclusiveClaims, func(claim string) bool { return slices.Contains(claims, claim) }) {
				continue
			}
			name := table.Root().Name.String()
			r.results = slices.DeleteFunc(r.results, func(result compare.Result) bool { return result.Table == table })
			r.gaps = slices.DeleteFunc(r.gaps, func(g Gap) bool { return g.Table == name })
			r.gaps = append(r.gaps, Gap{Table: name, Job: job.ID, Reason: fmt.Sprintf("Job %d is working on it.", job.ID)})
			break
		}
	}
	return nil
}
